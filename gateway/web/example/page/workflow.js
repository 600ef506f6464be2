// A workflow is a tree. A step asks one question of a signed spec, and has a branch for each answer that needs one.

export const WORKFLOW = {
  title: "Which team?",
  spec: "support.queue.v1",
  question: "queue",
  branches: {
    billing: {
      title: "What is needed?",
      spec: "support.billing.v1",
      question: "need",
      branches: { refund: { title: "Open a refund" }, account: { title: "Send to accounts" } },
    },
    tech: {
      title: "What is wrong?",
      spec: "support.tech.v1",
      question: "problem",
      branches: { access: { title: "Send a sign-in link" }, fault: { title: "Open a fault ticket" } },
    },
    fraud: { title: "Call the fraud desk" },
  },
};

/** Follows the answers from `step` on. Only `act` takes a branch: whatever is uncertain stops for a person. */
export async function run(provider, step, state, onReply) {
  const started = performance.now();
  const reply = await provider.decide({ spec: step.spec, state });
  onReply(step, reply, performance.now() - started);
  const result = reply.results?.[step.question];
  const next = step.branches[result?.answer?.choice];
  if (reply.outcome === "escalate") {
    const end = result?.reasons.includes("escalate_option") ? next : undefined;
    return { outcome: "escalate", end, why: result?.message ?? reply.detail.message };
  }
  if (reply.outcome !== "act" || !next) return { outcome: "review", why: result?.message ?? reply.detail?.message };
  return next.spec ? run(provider, next, state, onReply) : { outcome: "act", end: next };
}
