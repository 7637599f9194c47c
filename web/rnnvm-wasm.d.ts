// What rnnvm.js uses of the module that Emscripten writes.

export interface Wasm {
  HEAPU8: Uint8Array;
  UTF8ToString(address: number): string;
  _malloc(bytes: number): number;
  _free(address: number): void;
  _rnnvm_program_hop(program: number): bigint;
  _rnnvm_program_delay(program: number): bigint;
  /** The other functions of rnnvm.h. */
  [name: `_rnnvm_${string}`]: (...words: number[]) => any;
}

export default function instantiate(settings?: {
  wasmBinary?: ArrayBuffer | Uint8Array;
  locateFile?: (name: string) => string;
}): Promise<Wasm>;
