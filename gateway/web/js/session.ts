// ONNX Runtime Web. One thread of plain WebAssembly gives the same numbers on every machine, which a calibration
// needs and a GPU does not give. It also needs no cross-origin isolation.
import { env, InferenceSession, Tensor } from "onnxruntime-web/wasm";

export class Session {
  readonly version = `onnxruntime-web/${env.versions.web}`;

  private constructor(private readonly session: InferenceSession) {}

  static async load(runtime: ArrayBuffer | Uint8Array, graph: Uint8Array): Promise<Session> {
    env.wasm.numThreads = 1;
    env.wasm.wasmBinary = runtime;
    // Its messages can describe an input.
    env.logLevel = "fatal";
    // Every input has its own length, so a remembered memory plan is never used again.
    return new Session(await InferenceSession.create(graph, { enableMemPattern: false, logSeverityLevel: 4 }));
  }

  /** The hidden states of each stage. */
  async run(ids: Uint32Array): Promise<Float32Array[]> {
    const row = (numbers: BigInt64Array) => new Tensor("int64", numbers, [1, ids.length]);
    const outputs = await this.session.run({
      input_ids: row(BigInt64Array.from(ids, BigInt)),
      attention_mask: row(new BigInt64Array(ids.length).fill(1n)),
      token_type_ids: row(new BigInt64Array(ids.length)),
    });
    return this.session.outputNames.map((name) => outputs[name].data as Float32Array);
  }

  release() {
    void this.session.release();
  }
}
