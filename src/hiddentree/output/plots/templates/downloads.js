// The download buttons. The page holds the library's own CSV, SVG and GraphML, and draws the PNG.
const MEDIA_TYPES = { csv: "text/csv", svg: "image/svg+xml", graphml: "application/graphml+xml" };
const PNG_SCALE = 150 / 96; // The library's default DPI, over that of CSS.
const MAX_CANVAS_AREA = 4096 ** 2; // Pixels: the limit of Safari on phones.
const MAX_CANVAS_SIDE = 16384; // Pixels.
const MAX_FILE_STEM_LENGTH = 60;

/** Return the embedded file with `suffix`, as a Blob. */
async function readEmbeddedFile(suffix) {
  const bytes = Uint8Array.from(atob(pageData.downloads[suffix]), (character) => character.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Blob([await new Response(stream).arrayBuffer()], { type: MEDIA_TYPES[suffix] });
}

/** Return the embedded SVG as a PNG Blob, at a lower resolution if a canvas could not hold it. */
async function renderPng() {
  const image = createElement("img", { src: URL.createObjectURL(await readEmbeddedFile("svg")) });
  await image.decode();
  const { naturalWidth: width, naturalHeight: height } = image;
  const scale = Math.min(PNG_SCALE, Math.sqrt(MAX_CANVAS_AREA / (width * height)), MAX_CANVAS_SIDE / Math.max(width, height));
  const canvas = createElement("canvas", { width: width * scale, height: height * scale });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  URL.revokeObjectURL(image.src);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

for (const button of document.querySelectorAll("[data-download]")) {
  const suffix = button.dataset.download;
  const stem = document.title.match(/[\p{L}\p{M}\p{N}]+/gu)?.join("-").slice(0, MAX_FILE_STEM_LENGTH) ?? "result";
  let url;
  button.onclick = async () => {
    url ??= URL.createObjectURL(await (suffix === "png" ? renderPng() : readEmbeddedFile(suffix)));
    createElement("a", { href: url, download: `${stem}.${suffix}` }).click();
  };
}
