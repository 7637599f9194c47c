// The page's controls. Whatever comes from a file is shown with textContent.

import { Runtime } from "../rnnvm.js";
import { render } from "./render.js";

/**
 * @template {Element} T
 * @param {string} selector
 * @param {new () => T} kind
 */
function find(selector, kind) {
  const element = document.querySelector(selector);
  if (!(element instanceof kind)) throw new Error(`The page has no ${selector}.`);
  return element;
}

const programPicker = find("#program", HTMLInputElement);
const soundPicker = find("#sound", HTMLInputElement);
const rate = find("#rate", HTMLInputElement);
const runButton = find("#run", HTMLButtonElement);
const status = find("#status", HTMLElement);
const results = find("#results", HTMLElement);
const signature = find("#signature", HTMLElement);

const wasm = fetch("../rnnvm-wasm.wasm").then((response) => response.arrayBuffer());
const runtime = wasm.then(Runtime.create);
/** @type {AudioContext | undefined} */
let player;

/** @param {HTMLInputElement} picker */
function bytesOf(picker) {
  if (!picker.files || picker.files.length === 0) throw new Error("Pick a file.");
  return picker.files[0].arrayBuffer();
}

/** The page needs only the program's description. The worklet loads its own copy. */
async function readProgram() {
  const file = await bytesOf(programPicker);
  const program = (await runtime).load(file);
  program.free();
  return { program, file };
}

async function showProgram() {
  signature.textContent = "";
  const { program } = await readProgram();
  /** @param {string} role @param {import("../rnnvm.js").TensorInfo[]} tensors */
  const lines = (role, tensors) =>
    tensors.map(({ name, dtype, shape }) => `${role}  ${name}: ${dtype}[${shape.join(", ")}]`);
  signature.textContent = [...lines("Input ", program.inputs), ...lines("Output", program.outputs)].join("\n");
  rate.value = program.metadata.get("sample_rate") || rate.value;
  return "";
}

/** @param {HTMLCanvasElement} canvas @param {Float32Array} samples @param {number} peak */
function draw(canvas, samples, peak) {
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const { width, height } = canvas;
  pen.clearRect(0, 0, width, height);
  pen.fillStyle = "#2b7bd6";
  for (let x = 0; x < width; ++x) {
    const first = Math.floor((x * samples.length) / width);
    const column = samples.subarray(first, Math.ceil(((x + 1) * samples.length) / width));
    const high = column.reduce((a, b) => Math.max(a, b), 0) / peak;
    const low = column.reduce((a, b) => Math.min(a, b), 0) / peak;
    pen.fillRect(x, ((1 - high) * height) / 2, 1, Math.max(((high - low) * height) / 2, 1));
  }
}

function stopPlaying() {
  if (player) player.close();
  player = undefined;
  for (const button of results.querySelectorAll("button")) button.textContent = "Play";
}

/** @param {HTMLButtonElement} button @param {Float32Array} samples @param {number} sampleRate */
function toggle(button, samples, sampleRate) {
  const wasPlaying = button.textContent === "Stop";
  stopPlaying();
  if (wasPlaying) return;
  player = new AudioContext();
  const buffer = new AudioBuffer({ length: samples.length, sampleRate });
  buffer.copyToChannel(samples, 0);
  const source = new AudioBufferSourceNode(player, { buffer });
  source.connect(player.destination);
  source.onended = () => source.context === player && stopPlaying();
  source.start();
  button.textContent = "Stop";
}

/** @param {Float32Array} samples */
const peakOf = (samples) => samples.reduce((peak, x) => Math.max(peak, Math.abs(x)), 1e-9);

/**
 * Averages the channels.
 * @param {AudioBuffer} sound
 */
function mixed(sound) {
  const samples = new Float32Array(sound.length);
  for (let channel = 0; channel < sound.numberOfChannels; ++channel) {
    sound.getChannelData(channel).forEach((x, i) => (samples[i] += x / sound.numberOfChannels));
  }
  return samples;
}

async function run() {
  const { program, file } = await readProgram();
  const sound = await new OfflineAudioContext(1, 1, rate.valueAsNumber)
    .decodeAudioData(await bytesOf(soundPicker))
    .catch(() => Promise.reject(new Error("The browser cannot read this sound. Convert it to WAV.")));
  const { samples, isSound, seconds } = await render(program, { wasm: await wasm, file }, sound);

  // Two sounds share a scale. An output that is no sound is drawn, but not played.
  const input = mixed(sound);
  const both = Math.max(peakOf(input), peakOf(samples));
  for (const { id, name, data, plays } of [
    { id: "#input", name: `Input: ${program.inputs[0].name}`, data: input, plays: true },
    { id: "#output", name: `Output: ${program.outputs[0].name}`, data: samples, plays: isSound },
  ]) {
    const peak = isSound ? both : peakOf(data);
    find(`${id} h2`, HTMLElement).textContent = `${name}, from −${peak.toPrecision(2)} to ${peak.toPrecision(2)}`;
    draw(find(`${id} canvas`, HTMLCanvasElement), data, peak);
    const button = find(`${id} button`, HTMLButtonElement);
    button.hidden = !plays;
    button.onclick = () => toggle(button, data, sound.sampleRate);
  }
  results.hidden = false;
  const factor = (seconds / sound.duration).toPrecision(2);
  return `${sound.duration.toFixed(2)} s of sound took ${seconds.toFixed(3)} s: a real-time factor of ${factor}.`;
}

/** @param {() => Promise<string>} task */
async function report(task) {
  stopPlaying();
  results.hidden = runButton.disabled = true;
  status.className = "";
  status.textContent = "Working…";
  try {
    status.textContent = await task();
  } catch (error) {
    status.className = "failed";
    status.textContent = error instanceof Error ? error.message : String(error);
  }
  runButton.disabled = false;
}

programPicker.onchange = () => report(showProgram);
find("form", HTMLFormElement).onsubmit = (event) => {
  event.preventDefault();
  report(run);
};
