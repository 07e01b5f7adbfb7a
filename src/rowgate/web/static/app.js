// Sends forms without leaving the page, so that a refusal appears beside what was typed.
// Whatever comes from the data is set as text, never as markup.

export async function ask(url, body) {
  const options = { method: body ? "POST" : "GET", body, headers: { Accept: "application/json" } };
  const response = await fetch(url, options).catch(() => {
    throw new Error("Rowgate did not answer. Check that it is still running, and reload to see whether this was done.");
  });
  if (response.ok) return response;
  const isOurs = response.headers.get("Content-Type") === "application/json";
  throw new Error(isOurs ? (await response.json()).error : await response.text());
}

export function say(element, message) {
  const parts = message.split("`").map((text, n, all) =>
    n % 2 && n < all.length - 1 ? Object.assign(document.createElement("code"), { textContent: text }) : text,
  );
  element.replaceChildren(...parts);
}

export async function working(form, button, work) {
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  button?.classList.add("busy");
  document.querySelector(".refusal")?.remove();
  try {
    await work();
  } catch (error) {
    const refusal = Object.assign(document.createElement("p"), { className: "refusal notice bad lines", role: "alert" });
    const heading = form.closest("header");
    if (heading) heading.after(refusal);
    else (form.querySelector(".tray") ?? form).append(refusal);
    say(refusal, error.message);
  }
  form.ariaBusy = null;
  button?.classList.remove("busy");
}

async function save(response, disposition) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = disposition.match(/filename="(.*)"/)[1];
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

document.addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  event.preventDefault();
  const { target: form, submitter: button } = event;
  working(form, button, async () => {
    const fields = new FormData(form, button);
    const body = form.enctype === "multipart/form-data" ? fields : new URLSearchParams(fields);
    const response = await ask(button?.getAttribute("formaction") ?? form.getAttribute("action"), body);
    const disposition = response.headers.get("Content-Disposition");
    if (disposition) await save(response, disposition);
    else location.assign((await response.json()).location);
    form.closest("dialog")?.close();
  });
});

// Enter in a field presses a form's first button. Where there are several decisions, none may be taken by default.
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target.matches(":is(.decide, #queue) input")) event.preventDefault();
});

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-opens]");
  if (opener) document.getElementById(opener.dataset.opens).showModal();
  target.closest("[data-closes]")?.closest("dialog").close();
});

document.getElementById("theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const { dataset } = document.documentElement;
  const theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  dataset.theme = theme;
  document.cookie = `rowgate-theme=${theme}; path=/; samesite=lax; max-age=${theme === system ? 0 : 31_536_000}`;
});

for (const place of document.querySelectorAll("[data-rows]")) {
  const link = place.querySelector("a");
  const load = async (event) => {
    event?.preventDefault();
    say(place.firstElementChild, "Reading the run's input again…");
    try {
      const page = new DOMParser().parseFromString(await (await ask(link.href)).text(), "text/html");
      place.replaceWith(page.getElementById("rows"));
    } catch (error) {
      say(place.firstElementChild, error.message);
    }
  };
  if (place.dataset.rows === "now") load();
  else link.addEventListener("click", load);
}
