// Calls to the server. The key lives in this variable alone, and so goes with the tab.

let key = null;

export function useKey(text) {
  key = text;
}

export class Refused extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

// Paths are relative, so that the console also works under a proxy's prefix.
export async function call(path, body) {
  let reply, answer;
  try {
    reply = await fetch(path, {
      method: body ? "POST" : "GET",
      body: body && JSON.stringify(body),
      headers: key ? { authorization: `Bearer ${key}` } : {},
      signal: AbortSignal.timeout(10_000),
    });
    answer = await reply.json();
  } catch {
    throw new Refused(0, "The server does not answer.");
  }
  if (!reply.ok) throw new Refused(reply.status, answer.detail);
  return answer;
}
