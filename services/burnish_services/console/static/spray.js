// The spray form. The prediction is greyed whenever it does not match the form's settings.

import { $, cellUrl, runUnlessPending, selectAll, submitRequest } from "./common.js";

const STORAGE_KEY = `spray-form:${cellUrl}`;

export function attachSprayForm(form) {
  const prediction = $("#spray-prediction");
  const summary = $("#spray-summary");
  const origin = $("#settings-origin");
  const recordButton = $("[data-spray=announce]");
  const fields = new Map(selectAll("[data-setting]").map((field) => [field.dataset.setting, field]));
  const axisFields = selectAll("[name=across]");
  const { recipe, part, lot } = form.elements;
  let revision = 0;
  let debounceTimer;
  let shownAxes = [];

  const readForm = () => ({
    recipe: recipe?.value ?? "",
    lot: lot.value,
    across: axisFields.map((field) => field.value),
    settings: Object.fromEntries([...fields].map(([name, field]) => [name, field.value])),
  });

  function showOrigin(text, className = "hint") {
    origin.className = className;
    origin.textContent = text;
  }

  // Only settings that an operator chose or recorded are saved, never the mid-range defaults.
  function saveForm(hasNewSettings) {
    const { settings, ...choices } = readForm();
    const saved = JSON.parse(localStorage.getItem(STORAGE_KEY));
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ ...choices, settings: hasNewSettings ? settings : saved?.settings }));
    if (hasNewSettings) showOrigin("As last entered in this browser.");
  }

  function restoreForm() {
    const saved = JSON.parse(localStorage.getItem(STORAGE_KEY));
    const recipeName = saved?.recipe || recipe?.dataset.recorded;
    if (recipe && recipeName) recipe.value = recipeName;
    if (!saved) return;
    lot.value = saved.lot;
    for (const [index, field] of axisFields.entries()) field.value = saved.across[index];
    const restored = Object.entries(saved.settings ?? {}).filter(([name]) => fields.has(name));
    // The page arrives with the last recorded run, which another browser may have recorded since.
    const differences = restored
      .map(([name, value]) => [name, value, fields.get(name).value])
      .filter(([, value, recorded]) => value !== recorded && Number(value.replace(",", ".")) !== Number(recorded))
      .map(([name, , recorded]) => `${name} was ${recorded}`);
    for (const [name, value] of restored) fields.get(name).value = value;
    const { recordedPart } = origin.dataset;
    if (recordedPart && differences.length) {
      showOrigin(`As last entered in this browser, but ${differences.join(", ")} for ${recordedPart}, the last recorded run.`, "notice");
    } else if (restored.length === fields.size) showOrigin("As last entered in this browser.");
  }

  function setOutdated(isOutdated) {
    for (const element of [prediction, summary]) element.classList.toggle("outdated", isOutdated);
  }

  function showPrediction(html) {
    prediction.innerHTML = html;
    summary.replaceChildren(prediction.querySelector("template").content);
    setOutdated(false);
    // The server chooses axes for the current settings, so keeping its choice stops them changing.
    const axes = prediction.querySelector(".bands")?.dataset.axes;
    if (!axes) return;
    shownAxes = JSON.parse(axes).map(([name]) => name);
    for (const [index, field] of axisFields.entries()) field.value = shownAxes[index];
  }

  async function submitForm(action) {
    const submittedRevision = ++revision;
    const submitted = { ...readForm(), action, part: part.value };
    const response = await submitRequest(`${cellUrl}/spray`, submitted);
    if (response && action === "announce") {
      if (part.value === submitted.part) part.value = "";
      saveForm(true);
    }
    if (!response || submittedRevision !== revision) return;
    if (action === "recommend") {
      for (const [name, value] of Object.entries(response.settings)) fields.get(name).value = value;
      saveForm(true);
    }
    showPrediction(response.html);
  }

  // A run recorded meanwhile would have the old settings, and the form then show the new ones.
  async function recommendSettings() {
    if (recordButton) recordButton.disabled = true;
    const wasOutdated = prediction.classList.contains("outdated");
    const nextRevision = revision + 1;
    clearTimeout(debounceTimer);
    setOutdated(true);
    await submitForm("recommend");
    // After a refusal, the settings and their prediction are unchanged.
    if (revision === nextRevision && !wasOutdated) setOutdated(false);
    if (recordButton) recordButton.disabled = false;
  }

  function schedulePrediction(delayMs) {
    revision++;
    setOutdated(true);
    clearTimeout(debounceTimer);
    debounceTimer = setTimeout(() => submitForm("predict"), delayMs);
  }

  // Sets the field `name` to the value at `fraction` (0 to 1) of the axis, rounded to the field's step.
  function setFromAxis(name, values, fraction) {
    const field = fields.get(name);
    const value = values[Math.max(0, Math.min(values.length - 1, Math.floor(fraction * values.length)))];
    const step = Number(field?.dataset.step);
    if (field) field.value = step ? Number((Math.round(value / step) * step).toPrecision(10)) : value;
  }

  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("input", ({ target }) => {
    const [xField, yField] = axisFields;
    if (axisFields.includes(target) && xField.value === yField.value) [yField.value, xField.value] = shownAxes;
    saveForm(Boolean(target.dataset.setting));
    if (![part, lot].includes(target)) schedulePrediction(300);
  });
  document.addEventListener("configurationchange", () => schedulePrediction(0));
  const actions = { recommend: recommendSettings, announce: () => submitForm("announce") };
  for (const button of selectAll("[data-spray]")) {
    button.addEventListener("click", () => runUnlessPending(button, actions[button.dataset.spray]));
  }
  prediction.addEventListener("click", (event) => {
    const bands = event.target.closest(".bands");
    if (!bands) return;
    const bounds = bands.getBoundingClientRect();
    const [xAxis, yAxis] = JSON.parse(bands.dataset.axes);
    setFromAxis(...xAxis, (event.clientX - bounds.left) / bounds.width);
    setFromAxis(...yAxis, (bounds.bottom - event.clientY) / bounds.height);
    saveForm(true);
    schedulePrediction(0);
  });
  new ResizeObserver(([{ contentRect }]) => form.style.setProperty("--header-height", `${contentRect.height}px`)).observe($(".sticky-header"));
  restoreForm();
  submitForm("predict");
}
