// What the worker that holds the second copy of the model does.
import type { ModelCalls } from "./messages.js";
import { Session } from "./session.js";

let session: Session;

export const modelCalls: ModelCalls = {
  async load(runtime, graph) {
    session = await Session.load(runtime, graph);
  },

  run: (ids) => session.run(ids),
};
