const REFRESH_MS = 1000;

async function refresh() {
  try {
    show(await (await fetch("live.json")).json());
  } catch {
    document.querySelector("main").classList.add("ended");
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
