export { MediaError } from "../errors.js";
export type { LeftOut } from "../mp4/pieces.js";
export type { UploadProgress } from "./link.js";
export type { UploadSource } from "./open.js";
export { isSidecarOf } from "./sidecars.js";
export { type UploadOptions, type UploadResult, uploadFragmented } from "./upload.js";
