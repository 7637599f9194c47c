// Times a call of the WebAssembly module from JavaScript, after `make web`.
//
//   node bench/wasm.mjs PROGRAM.rvm SHAPE...      such as 1,576 for each f32 input

import { readFileSync } from "node:fs";

import { Runtime } from "../build/wasm/web/rnnvm.js";

const [path, ...shapes] = process.argv.slice(2);
const inputs = shapes.map((text) => {
  const shape = text.split(",").map(Number);
  const length = shape.reduce((count, size) => count * size, 1);
  return { data: Float32Array.from({ length }, () => Math.random() - 0.5), shape };
});

Runtime.create().then((runtime) => {
  const context = runtime.load(readFileSync(path)).createContext();
  const times = [];
  for (const end = performance.now() + 2000; performance.now() < end; ) {
    const start = performance.now();
    context.run(inputs);
    times.push(performance.now() - start);
  }
  times.sort((a, b) => a - b);
  console.log(`median ${(1000 * times[times.length >> 1]).toFixed(1)} µs of ${times.length} calls`);
});
