const OPTIONS = { responsive: true, displayModeBar: false };

// The figures are in the order of the page's charts.
function draw(figures) {
  document.querySelectorAll(".chart").forEach((place, position) => {
    Plotly.react(place, figures[position].data, figures[position].layout, OPTIONS);
  });
}

// Replaces the page's content. Charts keep their elements, so that they do not flicker or lose their zoom.
function show({ html, figures }) {
  const drawn = [...document.querySelectorAll(".chart")];
  const next = document.createElement("main");
  next.innerHTML = html;
  const places = next.querySelectorAll(".chart");
  if (places.length === drawn.length) {
    places.forEach((place, position) => place.replaceWith(drawn[position]));
  } else {
    drawn.forEach((chart) => Plotly.purge(chart));
  }
  document.querySelector("main").replaceWith(next);
  draw(figures);
}
