// Uploads standard input as a stream of unknown length, or else the file that is named.
// Usage: node tus_upload.js ENDPOINT KEY METADATA_JSON [FILE]
import { readFileSync } from "node:fs";
import { Upload } from "tus-js-client";

const [endpoint, key, metadata, path] = process.argv.slice(2);
const asStream = { uploadLengthDeferred: true, chunkSize: 3000 };
const upload = new Upload(path ? readFileSync(path) : process.stdin, {
  endpoint,
  headers: { Authorization: `Bearer ${key}` },
  metadata: JSON.parse(metadata),
  retryDelays: Array(50).fill(20),
  ...(path ? {} : asStream),
  onUploadUrlAvailable: () => console.log(upload.url),
  onError: (error) => {
    console.error(error.message);
    process.exit(1);
  },
});
upload.start();
