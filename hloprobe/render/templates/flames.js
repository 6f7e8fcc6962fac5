// The flame graph. CSS sizes each box from its share and that of the box which is zoomed into.
const flames = document.querySelector(".flames");
const shareOf = (flame) => Number(flame.style.getPropertyValue("--share"));

function setUpFlames(figure) {
  const boxes = [...flames.querySelectorAll(".flame > a")];
  const [chosen, highlight] = [figure.querySelector(".chosen"), figure.querySelector("input")];
  const ruler = document.createElement("canvas").getContext("2d");
  let zoomed = flames.firstElementChild;

  // A label is shown whole or not at all, on up to two lines.
  function fitLabels() {
    ruler.font = getComputedStyle(boxes[0]).font;
    const whole = flames.clientWidth;
    for (const box of boxes) {
      const room = Math.min(shareOf(box.parentNode) / shareOf(zoomed), 1) * whole - 10;
      const fits = (text, lines = 1) => room > 24 && ruler.measureText(text).width <= room * lines - 14 * (lines - 1);
      const hasCost = fits(box.textContent) && fits(box.dataset.cost);
      box.className = hasCost ? "with-cost" : fits(box.textContent, 2) ? "" : "blank";
      box.tabIndex = room > 0 ? 0 : -1;
    }
  }

  function describe(box) {
    const { cost, place } = box.dataset;
    const link = box.hash ? [" ", element("a", { href: box.hash }, place ? `Go to ${place}` : "Open this kernel")] : [];
    chosen.replaceChildren(element("strong", {}, box.textContent), `: ${cost}, or ${(100 * shareOf(box.parentNode)).toFixed(1)}% of the call.`, ...link);
  }

  function zoom(flame) {
    zoomed = flame;
    flames.style.setProperty("--zoom", shareOf(flame));
    for (const { parentNode: other } of boxes) other.hidden = !(other.contains(flame) || flame.contains(other));
    describe(flame.firstElementChild);
    fitLabels();
  }

  for (const box of boxes) {
    box.title = `${box.textContent}: ${box.dataset.cost}`;
    box.addEventListener("click", (event) => {
      event.preventDefault();
      event.stopPropagation();
      zoom(box.parentNode);
    });
    box.addEventListener("keydown", (event) => event.key === "Enter" && !box.hash && box.click());
  }

  highlight.addEventListener("input", () => {
    const wanted = highlight.value.trim() && asWords(highlight.value);
    for (const box of boxes) {
      const text = `${box.textContent} ${box.dataset.place ? codeAt(box.dataset.place) : ""}`;
      box.parentNode.classList.toggle("match", Boolean(wanted) && asWords(text).includes(wanted));
    }
    const outermost = [...flames.querySelectorAll(".match:not(.match .match)")];
    const share = outermost.reduce((sum, flame) => sum + shareOf(flame), 0);
    figure.querySelector("output").value = !wanted ? "" : share ? `${(100 * share).toFixed(1)}% of the call` : "no match";
  });

  addEventListener("resize", fitLabels);
  zoom(zoomed);
}

if (flames) setUpFlames(document.getElementById("flames"));
