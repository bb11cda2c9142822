// Requests to the service.

export async function fetchJson(path, body) {
  const headers = { "Content-Type": "application/json" }, token = sessionStorage.getItem("token");
  if (token) headers.Authorization = `Bearer ${token}`;
  const response = await fetch(`explorer/${path}`, { method: body ? "POST" : "GET", headers, body });
  const content = await response.json().catch(() => ({ detail: response.statusText }));
  if (!response.ok) throw Object.assign(new Error(content.detail), { status: response.status, column: content.column });
  return content;
}

// Return the text for an error of `fetchJson`. `field` is that of its column, if it has one.
export function describeError(error, field) {
  if (!error.status) return "The service did not answer. Reload the page.";
  if (!field) return error.message;
  const cause = error.message.replace(/^In (row \d+, )?column .*?['"]: /, "");
  if (cause.startsWith("expected a number")) return `${field.label}: enter a number.`;
  return `${field.label}: ${cause.startsWith("the model rejects") ? "the model does not accept this value." : cause}`;
}
