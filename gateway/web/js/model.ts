// What a worker that holds one copy of the model does.
import type { ModelCalls } from "./messages.js";
import { Session } from "./session.js";

let session: Session;

export const modelCalls: ModelCalls = {
  async load(runtime, graph) {
    session = await Session.load(runtime, graph);
    return session.version;
  },

  run: (ids) => session.run(ids),
};
