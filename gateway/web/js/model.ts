// A Web Worker that holds one copy of the model.
import { answer } from "./calls.js";
import type { ModelCalls } from "./messages.js";
import { Session } from "./session.js";

let session: Session;

answer<ModelCalls>({
  async load(runtime, graph) {
    session = await Session.load(runtime, graph);
    return session.version;
  },

  run: (ids) => session.run(ids),
});
