// Drives the server with the official TypeScript client, and prints what it saw as JSON.
// Usage: node client.mjs INSTALL_FOLDER PACKAGE (URL | COMMAND ARGUMENT...)
import { createRequire } from "node:module";

const [folder, name, command, ...args] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const paths = name.endsWith("/sdk")
  ? ["/client/index.js", "/client/stdio.js", "/client/streamableHttp.js"]
  : ["", "/stdio"];
const { Client, StdioClientTransport, StreamableHTTPClientTransport } = Object.assign(
  {},
  ...paths.map((path) => require(name + path)),
);

const client = new Client({ name: "test", version: "1" });
await client.connect(
  command.startsWith("http")
    ? new StreamableHTTPClientTransport(new URL(command))
    : new StdioClientTransport({ command, args }),
);
const set = (values) => client.callTool({ name: "set_values", arguments: { values } });
console.log(
  JSON.stringify({
    instructions: client.getInstructions(),
    tools: (await client.listTools()).tools.map((tool) => tool.name),
    known: (await set({ V: 12, R: 6 })).structuredContent.known,
    refused: (await set({ Vx: 1 })).isError,
  }),
);
await client.close();
