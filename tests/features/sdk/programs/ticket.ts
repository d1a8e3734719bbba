import { ticketFor } from "./back-end.js";
import { print } from "./support.js";

print(await ticketFor("large.mp4"));
