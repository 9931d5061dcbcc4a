import { createRequire } from "node:module";

const { chromium } = createRequire(new URL("../../node/", import.meta.url))("playwright-core");

export const launch = () => chromium.launch({ executablePath: process.env.CHROMIUM });
