/** Rolls a pipeline that finds cuts out to the trucks, runs it on their past, and searches. */

import * as fragline from "@fragline/api";
import { all, print } from "./support.js";

const client = new fragline.Client();
const first = { name: "cuts", definition: { steps: { a: { type: "probe" } } } } as const;
const { id } = await fragline.createPipeline(client, first);
const steps = { a: { type: "detect_scenes" } } as const;
await fragline.createPipelineVersion(client, id, { steps }, { promote: false });
const { rollouts } = await fragline.promotePipelineVersion(client, id, 2, { stream: "truck-*" });
const past = { stream: "truck-*", from: new Date("2026-03-01T14:00Z") };
const { batch } = await fragline.createPipelineBatch(client, { pipeline_id: id, version: 2, ...past });
await fragline.waitForPipelineBatch(client, batch.id);
const [cut] = (await fragline.listFindings(client, { kind: ["scene.cut", "impact"], ...past })).data;
const jpeg = await all(fragline.downloadThumbnail(client, cut.file_id, { t_ms: cut.start_ms }));
const lines = await all(fragline.downloadFindings(client, { format: "jsonl", ...past }));
print({
  rollouts,
  at: cut.at,
  others: await all(fragline.iterateFindings(client, { kind: "impact" })),
  jpeg: [...jpeg[0].slice(0, 2)],
  exported: JSON.parse(Buffer.concat(lines).toString()).id === cut.id,
});
