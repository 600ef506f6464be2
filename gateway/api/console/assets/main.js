// The console's frame: navigation by role, and the warnings that belong on every page.

import { hasKey } from "./api.js";
import { fill, h } from "./dom.js";
import { audit } from "./pages/audit.js";
import { overview } from "./pages/overview.js";
import { policy } from "./pages/policy.js";
import { record } from "./pages/record.js";
import { specs } from "./pages/specs.js";
import { tryIt } from "./pages/try.js";
import { brand, session, signIn, signOut } from "./session.js";
import { empty, heading, load, notice, prose } from "./widgets.js";

// `needs` only tidies the menu. The gateway checks every request.
const PAGES = [
  { path: "overview", title: "Overview", needs: "read", show: overview },
  { path: "try", title: "Try it", needs: "decide", show: tryIt },
  { path: "specs", title: "Specs", show: specs },
  { path: "policy", title: "Policy", needs: "read", show: policy },
  { path: "audit", title: "Audit", needs: "read", show: (view) => (view.id ? record(view) : audit(view)) },
];

const [main, menu] = [h("main", { tabindex: -1 }), h("nav", { "aria-label": "Pages" })];

signIn((me) => {
  const who = h("div.who", h("strong", me.actor), h("span", `Tenant ${me.tenant}`), h("span", me.roles.join(", ")));
  const side = h("header.side", brand(), menu, who, h("button", { onclick: signOut }, "Sign out"));
  fill(
    document.body,
    h("button.skip", { onclick: () => main.focus() }, "Skip to the page"),
    h("div.shell", side, main),
  );
  navigate();
});

addEventListener("hashchange", () => hasKey() && main.isConnected && navigate());

async function navigate() {
  document.querySelector("dialog")?.close();
  await load(main, async () => {
    const [, path, id, fields] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
    const me = await session();
    const open = PAGES.filter(({ needs }) => !needs || me.may[needs]);
    const page = path ? open.find((page) => page.path === path) : open[0];
    const link = (to) => h("a", { href: `#/${to.path}`, "aria-current": to === page && "page" }, to.title);
    fill(menu, open.map(link));
    document.title = `${page?.title ?? "No such page"} · Decigate`;
    const view = { me, id, fields: Object.fromEntries(new URLSearchParams(fields)), refresh: navigate };
    return [warnings(me), page ? await page.show(view) : missing(me)];
  });
  main.querySelector("h1")?.focus();
}

function missing(me) {
  return [
    heading("No such page"),
    empty(
      "There is no such page for this key",
      `Its roles are: ${me.roles.join(", ") || "none"}. Choose a page from the menu.`,
    ),
  ];
}

function warnings({ bundle, audit_healthy, egress_stopped }) {
  const all = [
    !audit_healthy && [
      "escalate",
      "The audit store is failing.",
      "Only escalations are delivered. Run `decigate doctor`",
    ],
    bundle.expired && [
      "escalate",
      "The bundle has expired.",
      "Only escalations are delivered. Run `decigate bundle sign`",
    ],
    !bundle.expired && bundle.warning && ["review", "Sign a new bundle soon.", bundle.warning],
    egress_stopped && [
      "review",
      "Egress is stopped.",
      "Only in-process backends answer, until someone runs `decigate egress resume`",
    ],
  ];
  return all.filter(Boolean).map(([tone, what, next]) => notice(tone, h("p", h("strong", what), " ", prose(next))));
}
