// The rnnvm runtime for browsers, their workers and worklets, and Node. It follows rnnvm.h.

import instantiate from "./rnnvm-wasm.js";

/**
 * @typedef {import("./rnnvm-wasm.js").Wasm} Wasm
 * @typedef {Float32Array | Float64Array | BigInt64Array | Int32Array | Int16Array | Int8Array
 *   | Uint16Array | Uint8Array} Elements Halves are a Uint16Array, and booleans a Uint8Array.
 * @typedef {{data: Elements, shape: number[]}} Tensor Dense and row-major.
 * @typedef {{name: string, dtype: string, shape: (number | string)[]}} TensorInfo
 *   A dynamic size is its name, such as "T".
 * @typedef {{memoryLimit?: number, instructionBudget?: number}} Limits For an untrusted program.
 */

/** @type {Record<string, {new (buffer: ArrayBuffer): Elements, BYTES_PER_ELEMENT: number}>} */
const ARRAYS = {
  f32: Float32Array,
  f16: Uint16Array,
  f64: Float64Array,
  i64: BigInt64Array,
  i32: Int32Array,
  u8: Uint8Array,
  bool: Uint8Array,
  i8: Int8Array,
  i16: Int16Array,
};
// In the order of rnnvm_dtype.
const DTYPES = Object.keys(ARRAYS);

// layout.cc checks these, and the offsets below.
const ERROR_BYTES = 1024;
const OPTIONS_BYTES = 40;
const INPUT_BYTES = 80;
const OUTPUT_BYTES = 88;
const MAX_RANK = 8;
const INVALID_INPUT = 4;
const OUT_OF_MEMORY = 6;

/** @param {number[]} shape */
const countOf = (shape) => shape.reduce((count, size) => count * size, 1);

export class RnnvmError extends Error {
  /** @param {number} status @param {string} message */
  constructor(status, message) {
    super(message);
    this.name = "RnnvmError";
    /** A value of rnnvm_status. */
    this.status = status;
  }
}

/** The memory of a WebAssembly instance, and calls into it. */
class Heap {
  /** @param {Wasm} wasm */
  constructor(wasm) {
    this.wasm = wasm;
    /** @private */
    this.lastView = new DataView(wasm.HEAPU8.buffer);
    /** @private @type {number[]} */
    this.temporaries = [];
  }

  /** Memory that grows gets a new buffer. */
  get view() {
    const { buffer } = this.wasm.HEAPU8;
    if (this.lastView.buffer !== buffer) this.lastView = new DataView(buffer);
    return this.lastView;
  }

  /** @param {number} address */
  word(address) {
    return this.view.getUint32(address, true);
  }

  /** @param {number} address @param {number} rank */
  sizes(address, rank) {
    return Array.from({ length: rank }, (_, k) => Number(this.view.getBigInt64(address + 8 * k, true)));
  }

  /**
   * Runs `body`, and then frees what it took.
   * @template T
   * @param {() => T} body
   */
  scope(body) {
    const kept = this.temporaries.length;
    try {
      return body();
    } finally {
      for (const address of this.temporaries.splice(kept)) this.wasm._free(address);
    }
  }

  /**
   * Zeroed memory, until the scope ends.
   * @param {number} bytes
   */
  take(bytes) {
    const address = bytes < 2 ** 31 ? this.wasm._malloc(bytes) : 0;
    if (address === 0) throw new RnnvmError(OUT_OF_MEMORY, `no memory for ${bytes} bytes.`);
    this.temporaries.push(address);
    this.wasm.HEAPU8.fill(0, address, address + bytes);
    return address;
  }

  /**
   * A copy, until the scope ends.
   * @param {ArrayBufferView} array
   */
  copy(array) {
    const address = this.take(array.byteLength);
    this.wasm.HEAPU8.set(new Uint8Array(array.buffer, array.byteOffset, array.byteLength), address);
    return address;
  }

  /**
   * Calls a function that returns a status.
   * @param {string} name
   * @param {number[]} words
   */
  call(name, ...words) {
    const error = this.take(ERROR_BYTES);
    const status = this.wasm[`_rnnvm_${name}`](...words, error);
    if (status !== 0) throw new RnnvmError(status, this.wasm.UTF8ToString(error + 4));
  }

  /**
   * The same, for one that also gives a word.
   * @param {string} name
   * @param {number[]} words
   */
  obtain(name, ...words) {
    const result = this.take(4);
    this.call(name, ...words, result);
    return this.word(result);
  }
}

/** The state and working memory of one stream of calls. It comes from Program.createContext. */
export class Context {
  /** @param {Heap} heap @param {number} handle @param {Program} program */
  constructor(heap, handle, program) {
    /** @private */
    this.heap = heap;
    /** @private */
    this.handle = handle;
    this.program = program;
  }

  /**
   * Runs the program once. A failure throws, and leaves the state as it was.
   * @param {Tensor[]} inputs In the order of the program's.
   * @returns {Tensor[]} Copies, which the caller may keep.
   */
  run(inputs) {
    const { heap, program } = this;
    return heap.scope(() => {
      const given = this.describe(inputs.map((input) => input.shape));
      inputs.forEach(({ data, shape }, k) => {
        const { name, dtype } = program.inputs[k];
        const kind = ARRAYS[dtype];
        if (!(data instanceof kind) || data.length !== countOf(shape)) {
          const wanted = `a ${kind.name} of ${countOf(shape)} elements for the shape [${shape}]`;
          throw new RnnvmError(INVALID_INPUT, `the data of input '${name}' must be ${wanted}.`);
        }
        const address = heap.copy(data);
        heap.view.setUint32(given + k * INPUT_BYTES, address, true);
      });
      const outputs = heap.take(program.outputs.length * OUTPUT_BYTES);
      heap.call("run", this.handle, given, inputs.length, outputs, program.outputs.length);
      return program.outputs.map(({ dtype }, k) => {
        const output = outputs + k * OUTPUT_BYTES;
        const shape = heap.sizes(output + 24, heap.word(output + 16));
        const start = heap.word(output + 8);
        const end = start + countOf(shape) * ARRAYS[dtype].BYTES_PER_ELEMENT;
        return { data: new ARRAYS[dtype](heap.wasm.HEAPU8.buffer.slice(start, end)), shape };
      });
    });
  }

  /**
   * Packs the weights and takes the memory for runs up to these shapes, so that no run has to.
   * @param {number[][]} shapes
   * @param {number} dynamicElements The room of each tensor whose size depends on data.
   */
  reserve(shapes, dynamicElements = 0) {
    this.heap.scope(() =>
      this.heap.call("context_reserve", this.handle, this.describe(shapes), shapes.length, dynamicElements),
    );
  }

  resetState() {
    this.heap.wasm._rnnvm_state_reset(this.handle);
  }

  /** @returns {Uint8Array} Bytes that any platform can restore. */
  saveState() {
    const { heap, handle } = this;
    return heap.scope(() => {
      const size = heap.obtain("state_save", handle, 0, 0);
      const buffer = heap.take(size);
      heap.obtain("state_save", handle, buffer, size);
      return heap.wasm.HEAPU8.slice(buffer, buffer + size);
    });
  }

  /** @param {Uint8Array} bytes */
  restoreState(bytes) {
    const { heap } = this;
    heap.scope(() => heap.call("state_restore", this.handle, heap.copy(bytes), bytes.byteLength));
  }

  /** The garbage collector does not do this. */
  free() {
    this.heap.wasm._rnnvm_context_free(this.handle);
    this.handle = 0;
  }

  /**
   * An array of rnnvm_input, without their data.
   * @private
   * @param {number[][]} shapes
   */
  describe(shapes) {
    const { heap, program } = this;
    if (shapes.length !== program.inputs.length) {
      const names = program.inputs.map((input) => input.name).join(", ");
      throw new RnnvmError(INVALID_INPUT, `${shapes.length} inputs were given. Give one for each of: ${names}.`);
    }
    const inputs = heap.take(shapes.length * INPUT_BYTES);
    shapes.forEach((shape, k) => {
      if (shape.length > MAX_RANK || !shape.every(Number.isSafeInteger)) {
        throw new RnnvmError(INVALID_INPUT, `the shape [${shape}] must be up to 8 whole numbers.`);
      }
      const input = inputs + k * INPUT_BYTES;
      heap.view.setInt32(input + 4, DTYPES.indexOf(program.inputs[k].dtype), true);
      heap.view.setInt32(input + 8, shape.length, true);
      shape.forEach((size, axis) => heap.view.setBigInt64(input + 16 + 8 * axis, BigInt(size), true));
    });
    return inputs;
  }
}

/** A verified .rvm file. It comes from Runtime.load. */
export class Program {
  /** @param {Heap} heap @param {number} handle */
  constructor(heap, handle) {
    /** @private */
    this.heap = heap;
    /** @private */
    this.handle = handle;
    const { wasm } = heap;
    this.inputs = this.list("input");
    this.outputs = this.list("output");
    this.states = this.list("state");
    /** With --stream, the length of each piece is a multiple of this. Otherwise it is 0. */
    this.hop = Number(wasm._rnnvm_program_hop(handle));
    /** How many of their own positions the outputs of a stream are late. */
    this.delay = Number(wasm._rnnvm_program_delay(handle));
    /** @type {Map<string, string>} */
    this.metadata = new Map();
    for (let k = 0, key; (key = wasm._rnnvm_program_metadata_key(handle, k)) !== 0; ++k) {
      this.metadata.set(wasm.UTF8ToString(key), wasm.UTF8ToString(wasm._rnnvm_program_metadata(handle, key)));
    }
  }

  /** @param {Limits} limits */
  createContext({ memoryLimit = 0, instructionBudget = 0 } = {}) {
    const { heap } = this;
    return heap.scope(() => {
      const options = heap.take(OPTIONS_BYTES);
      heap.view.setUint32(options, OPTIONS_BYTES, true);
      heap.view.setInt32(options + 12, 1, true);
      heap.view.setBigUint64(options + 16, BigInt(memoryLimit), true);
      heap.view.setBigUint64(options + 24, BigInt(instructionBudget), true);
      return new Context(heap, heap.obtain("context_create", this.handle, options), this);
    });
  }

  /** Its contexts stay usable. The garbage collector does not do this. */
  free() {
    this.heap.wasm._rnnvm_program_free(this.handle);
    this.handle = 0;
  }

  /**
   * @private
   * @param {string} role
   * @returns {TensorInfo[]}
   */
  list(role) {
    const { heap, handle } = this;
    const { wasm } = heap;
    return Array.from({ length: wasm[`_rnnvm_program_${role}_count`](handle) }, (_, k) => {
      const info = wasm[`_rnnvm_program_${role}`](handle, k);
      const sizes = heap.sizes(info + 16, heap.word(info + 8));
      return {
        name: wasm.UTF8ToString(heap.word(info)),
        dtype: DTYPES[heap.word(info + 4)],
        shape: sizes.map((size, axis) => (size >= 0 ? size : wasm.UTF8ToString(heap.word(info + 80 + 4 * axis)))),
      };
    });
  }
}

/** One WebAssembly instance, with a memory of its own. */
export class Runtime {
  /**
   * @param {ArrayBuffer | Uint8Array} [wasmBinary] The bytes of rnnvm-wasm.wasm, which is otherwise
   *   fetched from beside this module. A worklet cannot fetch, and must be given them.
   */
  static async create(wasmBinary) {
    // Without locateFile, Emscripten would make a URL, which a worklet lacks too.
    return new Runtime(await instantiate(wasmBinary && { wasmBinary, locateFile: String }));
  }

  /** @param {Wasm} wasm */
  constructor(wasm) {
    /** @private */
    this.heap = new Heap(wasm);
    this.version = wasm.UTF8ToString(wasm._rnnvm_version());
    this.instructionSet = wasm.UTF8ToString(wasm._rnnvm_instruction_set());
  }

  /**
   * Verifies and copies a .rvm file.
   * @param {ArrayBuffer | Uint8Array} file
   */
  load(file) {
    const { heap } = this;
    if (!ArrayBuffer.isView(file) && typeof file.byteLength !== "number") {
      throw new TypeError("load takes the bytes of a .rvm file. Read or fetch the file first.");
    }
    const bytes = ArrayBuffer.isView(file) ? file : new Uint8Array(file);
    const handle = heap.scope(() => heap.obtain("program_load_memory", heap.copy(bytes), bytes.byteLength));
    return new Program(heap, handle);
  }
}
