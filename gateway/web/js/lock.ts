// Turns among the tabs that share a store.

/** How long to wait for another tab. Going on without its lock is safe, since a save checks for others' saves. */
const LOCK_WAIT_MS = 5000;

interface Lock {
  /** Resolves when the lock is held, or when it has been waited for long enough. */
  taken: Promise<void>;
  release(): void;
}

/** Returns at once, so that the model can run while the browser grants the lock. */
export function takeLock(name: string): Lock {
  let release = () => {};
  const released = new Promise<void>((resolve) => (release = resolve));
  const taken = new Promise<void>((resolve) => {
    const hold = () => (resolve(), released);
    navigator.locks.request(name, { signal: AbortSignal.timeout(LOCK_WAIT_MS) }, hold).catch(() => resolve());
  });
  return { taken, release };
}
