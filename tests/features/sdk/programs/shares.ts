/** Shares the file that the first argument names, and revokes the link. */

import * as fragline from "@fragline/api";
import { all, print } from "./support.js";

const [client, file_id] = [new fragline.Client(), process.argv[2]];
const { id, url } = await fragline.createShare(client, { file_id, recipient: "Acme" });
const opened = await fetch(url ?? "");
const manifest = await fragline.getFileManifest(client, file_id);
print({
  opened: opened.status,
  views: (await fragline.getShare(client, id)).view_count,
  revoked: (await fragline.revokeShare(client, id)).status,
  listed: (await fragline.listShares(client, { file_id })).data.map((each) => each.recipient),
  count: (await all(fragline.iterateShares(client))).length,
  signed: manifest.public_key === (await fragline.getManifestKey(client)).public_key,
});
