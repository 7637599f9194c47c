// An AudioWorklet that runs a program on one channel, a block at a time. It is a block late.
// It posts its report once it is ready, and again in answer to any message.

import { Runtime } from "../rnnvm.js";

class ProgramProcessor extends AudioWorkletProcessor {
  /** @param {AudioWorkletNodeOptions} options */
  constructor({ processorOptions: { wasm, file, shape, block } }) {
    super();
    this.input = { data: new Float32Array(block), shape };
    /** @type {ArrayLike<number | bigint>} */
    this.output = [0];
    this.filled = 0;
    /** @type {import("../rnnvm.js").Context | undefined} */
    this.context = undefined;
    this.report = { isSound: false, error: "" };
    const post = () => this.port.postMessage(this.report);
    this.port.onmessage = post;
    this.start(wasm, file)
      .catch((error) => this.fail(error))
      .then(post);
  }

  /** @param {ArrayBuffer} wasm @param {ArrayBuffer} file */
  async start(wasm, file) {
    const context = (await Runtime.create(wasm)).load(file).createContext();
    context.reserve([this.input.shape]);
    const [trial] = context.run([this.input]);
    context.resetState();
    this.context = context;
    this.report.isSound = trial.data.length === this.input.data.length;
  }

  /** @param {unknown} error */
  fail(error) {
    this.context = undefined;
    this.report.error = error instanceof Error ? error.message : String(error);
  }

  /** @param {Float32Array[][]} inputs @param {Float32Array[][]} outputs */
  process([[heard]], [[played]]) {
    const block = this.input.data;
    try {
      for (let i = 0; this.context && i < played.length; ++i) {
        // An output of another length, such as one probability, is stretched over the block.
        played[i] = Number(this.output[Math.floor((this.filled * this.output.length) / block.length)]);
        // A source that has ended gives no channel.
        block[this.filled] = heard ? heard[i] : 0;
        this.filled = (this.filled + 1) % block.length;
        if (this.filled === 0) this.output = this.context.run([this.input])[0].data;
      }
    } catch (error) {
      this.fail(error);
    }
    return true;
  }
}

registerProcessor("rnnvm", ProgramProcessor);
