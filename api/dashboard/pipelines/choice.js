// Choosing the pipeline to run.

import { getAll, may, refusalAt } from "../core/api.js";
import { useLoad } from "../core/loading.js";
import { recall, remember } from "../core/saved.js";
import { Pending } from "../ui/basics.js";
import { Dialog, FormDialog } from "../ui/dialogs.js";
import { html } from "../vendor/preact.js";
import { pipelineOf, TEMPLATES } from "./templates.js";

/** `act` takes the pipeline's id and the other values. With `mayBeNone`, the id may be empty. */
export function PipelineDialog({ fields = [], mayBeNone, act, ...rest }) {
  const { data: pipelines, error } = useLoad(() => getAll("/pipelines"), []);
  if (!pipelines) return html`<${Dialog} title=${rest.title}><${Pending} error=${error} /><//>`;
  const isTaken = (template) => pipelines.some(({ name }) => name === template);
  const options = [
    ...pipelines.map(({ id, name }) => [id, name]),
    ...Object.entries(TEMPLATES)
      .filter(([name]) => may("manage") && !isTaken(name))
      .map(([name, { title }]) => [name, `New: ${title}`]),
    ...(mayBeNone ? [["", "None, only store it"]] : []),
  ];
  const choice = {
    name: "pipeline_id",
    label: "Pipeline",
    options,
    defaultValue: recall("pipeline"),
  };
  async function chosen({ pipeline_id: value, ...values }) {
    const id = Object.hasOwn(TEMPLATES, value)
      ? await pipelineOf(value, TEMPLATES[value].steps)
      : value;
    remember("pipeline", id);
    try {
      await act(id, values);
    } catch (error) {
      throw error.code?.startsWith?.("pipeline_") ? refusalAt(choice.name, error.message) : error;
    }
  }
  return html`<${FormDialog} ...${rest} fields=${[choice, ...fields]} act=${chosen} />`;
}
