// A service worker that keeps the page and the package's two scripts. The package keeps its large files itself.

const PAGE = ["./", "style.css", "main.js", "workflow.js", "files/trust.json"];
const PACKAGE = ["decigate/index.js", "decigate/worker.js"];
const kept = [...PAGE, ...PACKAGE].map((path) => new URL(path, location).href);

addEventListener("install", (event) => event.waitUntil(caches.open("page").then((cache) => cache.addAll(kept))));

addEventListener("fetch", (event) => {
  if (kept.includes(event.request.url)) event.respondWith(freshOrKept(event.request));
});

async function freshOrKept(request) {
  const cache = await caches.open("page");
  const fresh = await fetch(request).catch(() => undefined);
  if (!fresh?.ok) return cache.match(request);
  await cache.put(request, fresh.clone()).catch(() => {});
  return fresh;
}
