// Sends a whole sound through the worklet, as fast as it goes. A live effect builds the same
// graph on an AudioContext.

const QUANTUM = 128;

/**
 * The shape of the block of samples that each run takes.
 * @param {import("../rnnvm.js").Program} program
 */
function blockShape({ inputs, states, hop }) {
  if (inputs.length !== 1 || inputs[0].dtype !== "f32") {
    throw new Error("This page needs one input, of f32 samples. Remove others with --bind or --state.");
  }
  // A dynamic size that the state has too is the batch. Another is time.
  const shared = new Set(states.flatMap((state) => state.shape));
  const sizes = inputs[0].shape.map((size) => (typeof size === "string" && shared.has(size) ? 1 : size));
  const long = sizes.filter((size) => size !== 1);
  if (typeof long[0] === "string" && hop === 0 && states.length === 0) {
    throw new Error("This program takes a whole sequence at once. Compile the model with --stream.");
  }
  if (long.length > 1) {
    throw new Error("This page gives one channel of samples, but the input has several axes longer than 1.");
  }
  const step = Math.max(hop, 1);
  return sizes.map((size) => (typeof size === "string" ? Math.ceil(QUANTUM / step) * step : size));
}

/**
 * @param {import("../rnnvm.js").Program} program
 * @param {{wasm: ArrayBuffer, file: ArrayBuffer}} bytes Of the runtime and of the program.
 * @param {AudioBuffer} sound
 * @returns {Promise<{samples: Float32Array, isSound: boolean, seconds: number}>}
 */
export async function render(program, bytes, sound) {
  const shape = blockShape(program);
  const block = shape.reduce((count, size) => count * size, 1);
  const audio = new OfflineAudioContext(1, sound.length + block + program.delay, sound.sampleRate);
  await audio.audioWorklet.addModule("processor.js");
  const node = new AudioWorkletNode(audio, "rnnvm", {
    channelCount: 1,
    channelCountMode: "explicit",
    outputChannelCount: [1],
    processorOptions: { ...bytes, shape, block },
  });
  /** @returns {Promise<{isSound: boolean}>} */
  const nextMessage = () =>
    new Promise((resolve, reject) => {
      node.port.onmessage = ({ data }) => (data.error ? reject(new Error(data.error)) : resolve(data));
    });
  const { isSound } = await nextMessage();

  const source = new AudioBufferSourceNode(audio, { buffer: sound });
  source.connect(node).connect(audio.destination);
  source.start();
  const start = performance.now();
  const rendered = await audio.startRendering();
  const seconds = (performance.now() - start) / 1000;
  node.port.postMessage("report");
  await nextMessage();

  const late = block + (isSound ? program.delay : 0);
  return { samples: rendered.getChannelData(0).subarray(late, late + sound.length), isSound, seconds };
}
