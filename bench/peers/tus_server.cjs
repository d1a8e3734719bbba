// @tus/server with its file store, on a free port of loopback: node tus_server.cjs FOLDER
const { FileStore } = require("@tus/file-store");
const { Server } = require("@tus/server");

const datastore = new FileStore({ directory: process.argv[2] });
const listener = new Server({ path: "/files", datastore }).listen(0, "127.0.0.1", () => {
  console.log(`Listening on http://127.0.0.1:${listener.address().port}/files/`);
});
