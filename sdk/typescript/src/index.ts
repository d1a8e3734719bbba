export * from "./pipelines.js";
export * from "./upload/index.js";
