// Serves the page, and runs `stretto serve` for it. Arguments go to that command.

import { spawn, spawnSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { context } from "esbuild";

const here = import.meta.dirname;
const listen = process.env.STRETTO_LISTEN ?? "127.0.0.1:8420";

const bundler = await context({
  absWorkingDir: here,
  entryPoints: ["app.tsx"],
  bundle: true,
  format: "esm",
  outdir: "public",
  write: false,
  define: { GATEWAY: JSON.stringify(`http://${listen}`) },
});
const { port } = await bundler.serve({ host: "127.0.0.1", port: Number(process.env.PORT ?? 5173), servedir: `${here}/public` });
const page = `http://127.0.0.1:${port}`;

function build() {
  console.log("Building the stretto command");
  const folder = `${here}/node_modules/.cache/`;
  const { status, error } = spawnSync("go", ["build", "-o", folder, "../../cmd/stretto"], { cwd: here, stdio: "inherit" });
  if (error) console.error(`cannot run go: ${error.message}`);
  if (status !== 0) process.exit(1);
  return `${folder}stretto`;
}

const program = process.env.STRETTO_COMMAND ?? build();
const stretto = spawn(program, ["serve", ...process.argv.slice(2)], {
  cwd: here,
  stdio: "inherit",
  env: { ...process.env, STRETTO_LISTEN: listen, STRETTO_ALLOWED_ORIGINS: `${page},http://localhost:${port}` },
});
stretto.on("error", (error) => {
  console.error(`cannot run ${program}: ${error.message}`);
  process.exit(1);
});
stretto.on("exit", (code) => process.exit(code ?? 1));
process.on("SIGINT", () => {}); // the terminal sends it to both, and the command's exit is ours
process.on("SIGTERM", () => stretto.kill());

const healthy = () => fetch(`http://${listen}/healthz`).then((response) => response.ok, () => false);
while (!(await healthy())) await sleep(200);
console.log(`\nThe chat is at ${page}`);
