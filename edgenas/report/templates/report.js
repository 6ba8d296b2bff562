// Without this script the page still reads: it shows every model, one after another.
const all = (selector) => [...document.querySelectorAll(selector)];
const tip = document.getElementById("tip");

function showChosenModel() {
  const models = all("article.model");
  const chosen = models.find((model) => `#${model.id}` === location.hash) ?? models[0];
  for (const model of models) model.hidden = model !== chosen;
  for (const link of all("a[href]")) {
    link.ariaCurrent = link.getAttribute("href") === `#${chosen.id}` ? "true" : null;
  }
  if (chosen && location.hash) chosen.scrollIntoView();
}

function applyControls() {
  const on = all("input:checked").map((input) => input.value);
  for (const plots of all("[data-cost]")) plots.hidden = !on.includes(plots.dataset.cost);
  for (const member of all("[data-series]")) {
    member.toggleAttribute("hidden", !on.includes(member.dataset.series));
  }
}

function showTip({ currentTarget: point }) {
  tip.textContent = point.getAttribute("aria-label");
  tip.hidden = false;
  const mark = point.querySelector(".halo").getBoundingClientRect();
  const left = Math.min(mark.right, document.documentElement.clientWidth - tip.offsetWidth);
  tip.style.translate = `${scrollX + left}px ${scrollY + mark.bottom}px`;
}

for (const point of all("a.point")) {
  for (const event of ["pointerenter", "focus"]) point.addEventListener(event, showTip);
  for (const event of ["pointerleave", "blur"]) point.addEventListener(event, () => (tip.hidden = true));
}
addEventListener("change", applyControls);
addEventListener("hashchange", showChosenModel);
showChosenModel();
