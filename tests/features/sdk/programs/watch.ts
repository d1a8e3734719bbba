import { Client, watchPipelineRun } from "@fragline/api/pipelines";
import { all, print } from "./support.js";

print(await all(watchPipelineRun(new Client(), process.argv[2])));
