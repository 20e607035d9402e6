// What only the web app needs: following work that is under way, and copying an edit.

const FOLLOW_MS = 1000;

async function follow() {
  const shown = [...document.querySelectorAll(".busy")];
  if (!shown.length) return;
  // If the server is being started again, it will carry on.
  const text = await fetch(location.href).then(answer => answer.text(), () => null);
  const latest = text && new DOMParser().parseFromString(text, "text/html");
  if (latest && !shown.every(({id}) => latest.getElementById(id))) return location.reload();
  for (const box of latest ? shown : []) box.querySelector("small").textContent = latest.querySelector(`#${box.id} small`).textContent;
  setTimeout(follow, FOLLOW_MS);
}
setTimeout(follow, FOLLOW_MS);

for (const edit of navigator.clipboard ? document.querySelectorAll("pre.copy, .recommendation pre") : []) {
  const button = element("button", {className: "more"}, "Copy");
  button.onclick = () => navigator.clipboard.writeText(edit.textContent).then(() => button.textContent = "Copied");
  edit.after(button);
}

// A large upload takes a while, and a second click would send it twice.
for (const form of document.querySelectorAll("form[method=post]")) {
  const button = form.querySelector("button"), label = button?.textContent;
  form.onsubmit = () => void Object.assign(button, {disabled: true, textContent: "Sending…"});
  if (button) addEventListener("pageshow", () => Object.assign(button, {disabled: false, textContent: label}));
}
