// Calls to the local server. Only the token and this tab's name are kept, and only for this tab.

function remembered(name, fresh) {
  if (fresh) sessionStorage.setItem(name, fresh);
  return sessionStorage.getItem(name);
}

const token = remembered("token", new URLSearchParams(location.hash.slice(1)).get("token"));
const labeller = remembered("labeller") ?? remembered("labeller", `tab-${crypto.randomUUID().slice(0, 8)}`);
history.replaceState(null, "", location.pathname);
addEventListener("hashchange", () => location.reload());

async function send(name, options) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  let response;
  try {
    response = await fetch(`api/${name}`, { headers, ...options });
  } catch {
    throw new Error("`decigate label` is not running. Earlier labels are saved; run it again and open its new link.");
  }
  const body = await response.json();
  if (!response.ok) throw new Error(body.message);
  return body;
}

export const get = (name) => send(name);
export const post = (name, fields) => send(name, { method: "POST", body: JSON.stringify({ labeller, ...fields }) });
