"""The pipeline editor loses nobody's work, and says which version runs."""

import pytest
from playwright.async_api import expect

from tests.features.dashboard.support import button, confirm, expected, link, shows, visit

pytestmark = pytest.mark.heavy

PROBE, SCENES = {"probe": {"type": "probe"}}, {"scenes": {"type": "detect_scenes"}}


async def add_version(api, pipeline_id, steps):
    (await api.post(f"/pipelines/{pipeline_id}/versions", {"definition": {"steps": steps}})).ok(201)


async def promoted(api, pipeline_id):
    return (await api.read(f"/pipelines/{pipeline_id}"))["promoted_version"]["version"]


async def test_saving_or_promoting_an_older_version_makes_runs_use_it(api, page):
    pipeline_id = await api.new_pipeline(PROBE)
    await add_version(api, pipeline_id, SCENES)
    await visit(page, f"/pipelines/{pipeline_id}?version=1")
    await shows(page, "New runs use version 2, not this one.")
    await link(page, "Edit").click()
    await button(page, "Save version").click()
    await shows(page, "Saved as version 1, and promoted")
    assert await promoted(api, pipeline_id) == 1

    await page.get_by_label("Version", exact=True).select_option("2")
    await button(page, "Promote").click()
    await confirm(page, "Promote")
    await expect(button(page, "Promote")).to_have_count(0)
    assert await promoted(api, pipeline_id) == 2


async def test_the_second_editor_is_told_of_the_firsts_change(api, page):
    pipeline_id = await api.new_pipeline(PROBE)
    await visit(page, f"/pipelines/{pipeline_id}/edit?version=1")
    await button(page, "Add step").click()
    await add_version(api, pipeline_id, PROBE | SCENES)
    await page.reload()
    await button(page, "Save version").click()
    await shows(page.get_by_role("dialog"), "which changed these steps: scenes")
    assert await promoted(api, pipeline_id) == 2
    await confirm(page, "Save over it")
    await shows(page, "Saved as version 3")


async def test_a_template_asks_before_it_replaces_built_steps(page):
    await visit(page, "/pipelines/new")
    template = page.get_by_label("Start from a template")
    await template.select_option("transcript")
    await button(page, "Add step").click()
    await template.select_option("frames-and-cuts")
    await confirm(page, "Back")
    await expect(page.get_by_role("region", name="Step step")).to_be_visible()
    await template.select_option("frames-and-cuts")
    await confirm(page, "Replace")
    await expect(page.get_by_role("region", name="Step scenes")).to_be_visible()


async def test_a_repeated_key_is_an_issue_and_a_taken_name_is_on_screen(api, page, complaints):
    taken = (await api.read(f"/pipelines/{await api.new_pipeline(PROBE)}"))["name"]
    await visit(page, "/pipelines/new")
    name = page.get_by_label("Name", exact=True)
    await name.fill(taken)
    await page.mouse.wheel(0, 5000)
    await expect(name).not_to_be_in_viewport()
    await button(page, "Create pipeline").click()
    await expect(page.get_by_text("A pipeline has this name already")).to_be_in_viewport()
    await expect(name).to_be_focused()

    await button(page, "JSON").click()
    text = page.get_by_label("Definition", exact=True)
    await text.fill('{"steps": {"a": {"type": "probe"}, "\\u0061": {"type": "detect_scenes"}}}')
    await shows(page, "steps.a This is given twice.")
    expected(complaints, "status of 409")
