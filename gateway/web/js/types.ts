/** `act`: use the answer. `review`: a person decides. `escalate`: bring in a person now. */
export type Outcome = "act" | "review" | "escalate";

export type Json = string | number | boolean | null | Json[] | { [key: string]: Json };

/** The body of `POST /v1/decide`. */
export interface DecideRequest {
  /** The id of a signed spec. */
  spec: string;
  /** What the questions are about. */
  state: string | Json[] | { [key: string]: Json };
  /** One of the spec's declared groups. */
  group?: string;
  /** A backend or an alias. */
  model?: string;
  data_class?: "public" | "internal" | "personal" | "phi" | "unknown";
  /** Your id for this request, kept as a keyed digest. */
  ref?: string | number;
  /** Your id for the person or case, kept as a keyed digest. */
  subject?: string | number;
  /** A language tag, such as `es`. Without it the language is detected. */
  lang?: string;
}

/** The reply of `POST /v1/decide`. Look at `outcome` first: a refusal can escalate too. */
export interface Reply {
  spec?: string;
  /** The most cautious of the results. A refusal has one only if it escalates. */
  outcome?: Outcome;
  results?: Record<string, QuestionResult>;
  tripwires?: { rule: string; category: string; severity: "low" | "medium" | "high" | "critical" }[];
  /** This decision was drawn at random for a reviewer's label. */
  sampled?: boolean;
  /** Why the request was refused. */
  detail?: { error_type: string; message: string };
  audit: Receipt | { status: "failed"; code: string };
}

export interface QuestionResult {
  outcome: Outcome;
  /** Why it is not `act`. */
  reasons: string[];
  /** The first reason in words. */
  message?: string;
  answer: Answer | null;
  /** Null when the answer is uncalibrated. */
  calibration: string | null;
  /** The calibration rests on model-written examples, as a demo's does. */
  evidence?: "synthetic";
  backend: string | null;
  locality: string | null;
  model?: string;
  route_reason?: string;
  warnings?: string[];
}

/** `set` holds the classes that the calibration cannot rule out. */
export type Answer =
  | { type: "choice"; choice: string; probabilities: Record<string, number>; confidence: number; set?: string[] }
  | { type: "score"; score: number; probabilities: Record<string, number>; confidence: number; set?: string[] }
  | { type: "noul"; noul: number; set?: string[] };

/** Proof that the record is stored on the device, under the device's signature. */
export interface Receipt {
  status: "committed";
  id: string;
  chain: string;
  seq: number;
  hash: string;
  checkpoint: string;
}

export interface Options {
  /** The address of the folder that `decigate device files` wrote. */
  files: string | URL;
  /** The deployment's trust.json, as text or parsed. Keep it in your own code: it says whose rules count. */
  trust: string | object;
  /** The caller in the bundle whose rights this device has. */
  caller: string;
  /** Upload records and learn of holds in the background, if the bundle grants it. The default is not to. */
  sync?: boolean;
  /** Names the store, so that each user of one browser can have a chain. The default is `default`. */
  store?: string;
}

export interface Identity {
  /** The public key, for `decigate device enrol`. */
  key: string;
  /** The name of this device's chain, with which its records' ids start. */
  chain: string;
}

export interface AuditRecord {
  seq: number;
  id: string;
  at: string;
  hash: string;
  [member: string]: Json;
}
