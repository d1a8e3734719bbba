"""What a manifest says, and that no changed byte passes its check."""

import hashlib
import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from fragline import ManifestError, check_manifest
from fragline.manifests import signed
from tests.features.clips.support import STREAM, at, loop_file, made
from tests.features.clips.support import store as put
from tests.features.redaction.support import box, decide, metadata_of, redact
from tests.features.sharing.support import copy_of, key_of, opened, share
from tests.support.processes import fragline

pytestmark = pytest.mark.heavy


def sha256(data):
    return hashlib.sha256(data).hexdigest()


@pytest.mark.on_cluster_too
async def test_the_chain_goes_from_each_recording_through_each_step(api):
    van = await key_of(api, scope="ingest", name="van-7")
    sources = [await put(van, start_s, seconds=2, sound=False) for start_s in (0, 2)]
    part = (await made(api, 1, 3))["files"][0]["file_id"]
    steps = {
        "text": {"type": "detect_text"},
        "check": {"type": "review", "needs": ["text"]},
        "copy": redact("check", kinds=["secret", "text.visible"]),
        "unrelated": {"type": "probe"},
    }
    run_id = await api.start(steps, part)
    reviewer = await key_of(api, scope="review", name="night shift")
    await decide(reviewer, run_id, annotations=[box(0, 1000, (0, 0, 0, 0.5, 0.5))])
    run = await api.succeeded(run_id)
    copy = (await metadata_of(api, run_id, "copy"))["output_file_id"]

    manifest = await (await key_of(api, scope="audit")).read(f"/files/{copy}/manifest")
    assert manifest["sha256"] == sha256(await api.content(copy))
    names = ("file_id", "sha256", "start_ms", "end_ms", "device", "stream", "recorded_at")
    assert [tuple(map(each.get, names)) for each in manifest["chain"]["sources"]] == [
        (sources[0], sha256(loop_file(0, 2, sound=False)), 1000, 2000, "van-7", STREAM, at(0)),
        (sources[1], sha256(loop_file(2, 2, sound=False)), 0, 1000, "van-7", STREAM, at(2)),
    ]
    cut, text, review, render = manifest["chain"]["steps"]
    assert (cut["type"], cut["sha256"]) == ("clip", sha256(await api.content(part)))
    digest = (await api.read(f"/pipelines/{run['pipeline_id']}"))["latest_version"]["digest"]
    assert {each["pipeline_digest"] for each in (text, review, render)} == {digest}
    assert [each.partition(":")[0] for each in text["models"]] == ["PP-OCRv6_det_small.onnx@sha256"]
    approval = review["approval"]
    assert (approval["decision"], approval["decided_by"]) == ("approved", "night shift")
    assert render["sha256"] == manifest["sha256"]

    public = (await opened((await share(api, copy))["url"] + "/manifest")).body.decode()
    private = ("van-7", STREAM, "night shift", "2026-03-01", "front", ".mp4", run_id, *sources)
    assert not [each for each in private if each in public]
    assert all(each in public for each in (digest, cut["sha256"], "approved", text["models"][0]))


@pytest.fixture
async def handed(api, tmp_path):
    """What a recipient saves from a link."""
    link = await share(api, await copy_of(api, await put(api, 0, seconds=1)), allow_download=True)
    for name, part in (("video.mp4", "/download"), ("manifest.json", "/manifest")):
        (tmp_path / name).write_bytes((await opened(link["url"] + part)).body)
    return tmp_path / "manifest.json", tmp_path / "video.mp4"


async def test_no_changed_byte_of_a_manifest_passes(handed):
    text, video = handed[0].read_bytes(), handed[1]
    check_manifest(text, video)
    for at_byte in range(len(text)):
        for flipped in (1, 0x20, 0x80):
            changed = text[:at_byte] + bytes([text[at_byte] ^ flipped]) + text[at_byte + 1 :]
            with pytest.raises(ManifestError, match="The manifest was changed"):
                check_manifest(changed, video)
    with pytest.raises(ManifestError, match="comes twice"):
        check_manifest(b'{"is_redacted":false,' + text[1:], video)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
async def test_a_manifest_that_was_only_saved_anew_passes(handed, encoding):
    manifest = json.loads(handed[0].read_bytes())
    saved = json.dumps(manifest, indent=2, sort_keys=True).replace("\n", "\r\n").encode(encoding)
    assert check_manifest(saved, handed[1]) == manifest


async def test_the_command_says_what_was_changed_and_whose_key_it_is(api, handed, tmp_path):
    async def check(*more):
        return await fragline("manifests", "check", *handed, *more)  # with no server to ask

    key = (await api.using(None).read("/manifest-key"))["public_key"]
    pem = tmp_path / "key.pem"
    pem.write_text(f"-----BEGIN PUBLIC KEY-----\r\n{key}\r\n-----END PUBLIC KEY-----\r\n")
    for given in (key, pem):
        done = await check("--public-key", given)
        assert (done.status, done.err) == (0, "")
    assert "Anyone can sign" in (await check()).err

    manifest, video = json.loads(handed[0].read_bytes()), handed[1].read_bytes()
    handed[1].write_bytes(video := video[:-1] + bytes([video[-1] ^ 1]))
    assert "The video was changed" in (await check()).only_error
    forged = manifest | {"sha256": sha256(video)}
    handed[0].write_text(json.dumps(forged))
    assert "The manifest was changed" in (await check()).only_error
    del forged["signature"]
    handed[0].write_text(json.dumps(signed(forged, Ed25519PrivateKey.generate())))
    assert "another key" in (await check("--public-key", key)).only_error
    assert "no public key" in (await check("--public-key", "missing.pem")).only_error
