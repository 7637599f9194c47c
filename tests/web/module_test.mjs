// Tests rnnvm.js under Node. The arguments are the folder of the wasm build, and that of format 1.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { pathToFileURL } from "node:url";

const [build, frozen] = process.argv.slice(2);
const started = import(pathToFileURL(`${build}/web/rnnvm.js`)).then(({ Runtime }) => Runtime.create());
const load = async (name) => (await started).load(readFileSync(`${frozen}/${name}/program.rvm`));

const ARRAYS = {
  f2: Uint16Array, f4: Float32Array, f8: Float64Array, i1: Int8Array, i4: Int32Array,
  i8: BigInt64Array, u1: Uint8Array, b1: Uint8Array,
};

function array(name, archive, index) {
  const file = readFileSync(`${build}/tests/runtime/format1/${name}/${archive}.npz/arr_${index}.npy`);
  const start = 10 + file.readUInt16LE(8);
  const [, type, sizes] = /'descr': '.(..)'.*\((.*)\)/.exec(file.toString("latin1", 10, start));
  const shape = (sizes.match(/\d+/g) || []).map(Number);
  return { data: new ARRAYS[type](new Uint8Array(file.subarray(start)).buffer), shape };
}

function call({ data, shape: [calls, ...shape] }, k) {
  return { data: data.subarray((data.length / calls) * k, (data.length / calls) * (k + 1)), shape };
}

function assertNear(got, want) {
  assert.deepEqual(got.shape, want.shape);
  assert.equal(got.data.constructor, want.data.constructor);
  want.data.forEach((y, i) => assert.ok(Object.is(got.data[i], y) || Math.abs(got.data[i] - y) <= 1e-5));
}

test("a program describes itself", async () => {
  const program = await load("lstm");
  assert.deepEqual(program.inputs, [{ name: "x", dtype: "f32", shape: ["B", "T", 3] }]);
  assert.deepEqual([program.states, program.hop, program.delay], [[], 0, 0]);
});

test("each type of element goes in and out", async () => {
  const program = await load("onnx_types");
  const outputs = program.createContext().run(program.inputs.map((_, k) => array("onnx_types", "inputs", k)));
  assert.ok(outputs.length > 4);
  outputs.forEach((output, k) => assertNear(output, array("onnx_types", "outputs", k)));
});

test("a state is restored from another platform, saved and reset", async () => {
  const context = (await load("onnx_causal")).createContext();
  const [inputs, answers] = ["inputs", "outputs"].map((archive) => array("onnx_causal", archive, 0));
  const expectCall = (k) => assertNear(context.run([call(inputs, k)])[0], call(answers, k));
  context.restoreState(readFileSync(`${frozen}/onnx_causal/whole.state`));
  expectCall(1);
  const saved = context.saveState();
  context.resetState();
  expectCall(0);
  context.restoreState(saved);
  expectCall(2);
});

test("results survive the growth of the memory", async () => {
  const context = (await load("lstm")).createContext();
  const [before] = context.run([array("lstm", "inputs", 0)]);
  const [long] = context.run([{ data: new Float32Array(3 << 20), shape: [16, 1 << 16, 3] }]);
  assert.equal(long.data.length, 8 << 20);
  assertNear(before, array("lstm", "outputs", 0));
  assert.deepEqual(context.run([array("lstm", "inputs", 0)])[0], before);
  context.free();
});

test("mistakes are errors that say what to do", async () => {
  const runtime = await started;
  assert.throws(() => runtime.load(new Uint8Array(99)), { status: 3, message: /not a .rvm program/ });
  assert.throws(() => runtime.load("model.rvm"), /Read or fetch the file/);
  const program = await load("lstm");
  const context = program.createContext();
  const run = (data, shape) => () => context.run([{ data, shape }]);
  assert.throws(() => context.run([]), /one for each of: x/);
  assert.throws(run([1, 2, 3], [1, 1, 3]), /must be a Float32Array of 3 elements/);
  assert.throws(run(new Float32Array(3), [1, 2, 3]), /of 6 elements/);
  assert.throws(run(new Float32Array(3), [1, 0.5, 6]), /whole numbers/);
  assert.throws(run(new Float32Array(4), [1, 1, 4]), { status: 4, message: /size 2 must be 3/ });
  context.reserve([[1, 4, 3]]);
  assert.throws(run(new Float32Array(3000), [1, 1000, 3]), { status: 8 });
  const input = array("lstm", "inputs", 0);
  assert.throws(() => program.createContext({ memoryLimit: 64 }).run([input]), /memory limit/);
  assert.throws(() => program.createContext({ instructionBudget: 1 }).run([input]), /budget/);
  context.free();
  assert.throws(() => context.run([input]), { status: 1 });
});
