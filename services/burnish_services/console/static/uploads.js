// Instrument files, encoded for a JSON request.

import { showToast } from "./common.js";

const MAX_UPLOAD_MB = 16;

const readBase64 = (file) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });

// Resolves to the fields that carry the files chosen in `form`, or to null after showing an error.
export async function readUploads(form) {
  const files = [...(form.querySelector("input[type=file]")?.files ?? [])];
  if (!files.length) return {};
  if (files.reduce((size, file) => size + file.size, 0) > MAX_UPLOAD_MB * 1e6) {
    showToast(`The files exceed ${MAX_UPLOAD_MB} MB. Enter them with the command burnish gauge.`, true);
    return null;
  }
  try {
    return { files: await Promise.all(files.map(async (file) => ({ name: file.name, content: await readBase64(file) }))) };
  } catch {
    showToast("A file could not be read. Choose it again.", true);
    return null;
  }
}
