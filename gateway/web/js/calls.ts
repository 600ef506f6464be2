// Calling the functions of a worker.

type Functions<Calls> = Record<keyof Calls, (...parameters: never[]) => Promise<unknown>>;

interface Call<Calls> {
  id: number;
  name: keyof Calls;
  parameters: unknown[];
}

type Result = { id: number; value: unknown } | { id: number; error: string };

/** The caller's end. */
export class Caller<Calls extends Functions<Calls>> {
  #waiting = new Map<number, { resolve(value: unknown): void; reject(error: Error): void }>();
  #calls = 0;
  #ended?: Error;

  /** `onError` hears that the worker did not load, or has failed. It should call `end`. */
  constructor(
    private readonly worker: Worker,
    onError: (message?: string) => void,
  ) {
    worker.onmessage = ({ data }: MessageEvent<Result>) => {
      const waiting = this.#waiting.get(data.id);
      this.#waiting.delete(data.id);
      if ("error" in data) waiting?.reject(new Error(data.error));
      else waiting?.resolve(data.value);
    };
    worker.onerror = (event) => {
      // Otherwise it would also count as an error of the worker that started this one.
      event.preventDefault();
      onError(event.message);
    };
  }

  call<Name extends keyof Calls>(name: Name, ...parameters: Parameters<Calls[Name]>) {
    const result = new Promise((resolve, reject) => {
      if (this.#ended) throw this.#ended;
      const id = this.#calls++;
      this.worker.postMessage({ id, name, parameters } satisfies Call<Calls>);
      this.#waiting.set(id, { resolve, reject });
    });
    return result as ReturnType<Calls[Name]>;
  }

  /** Ends the worker. Calls that wait, and later ones, fail with this message. */
  end(message: string) {
    this.#ended = new Error(message);
    this.worker.terminate();
    for (const waiting of this.#waiting.values()) waiting.reject(this.#ended);
    this.#waiting.clear();
  }
}

/** The worker's end. */
export function answer<Calls extends Functions<Calls>>(calls: Calls) {
  onmessage = async ({ data: { id, name, parameters } }: MessageEvent<Call<Calls>>) => {
    try {
      const value = await Reflect.apply(calls[name], calls, parameters);
      postMessage({ id, value } satisfies Result);
    } catch (error) {
      postMessage({ id, error: describe(error) } satisfies Result);
    }
  };
}

export function describe(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
