// One playhead for all lanes. Web Audio switches at the very sample, where <audio> would stumble.
// Each lane comes in pieces, which are decoded as they are needed. Times are the recording's.
"use strict";

const FADE = 0.008; // seconds; a switch without one clicks
const LEAD = 0.02; // seconds from now at which a change still reaches the audio thread in time
const KEPT = 8; // decoded pieces
const element = (id) => document.getElementById(id);
const [player, controls, button, slider, clock, list] =
  ["player", "controls", "play", "position", "clock", "turn"].map(element);
const lanes = [...document.querySelectorAll(".lane")];
const playheads = [...document.querySelectorAll(".playhead")];
const choices = [...document.getElementsByName("lane")];
const pieces = JSON.parse(player.dataset.pieces);
const turns = JSON.parse(player.dataset.turns).map(([start, end, lane]) => ({ start, end, lane }));
const duration = Number(slider.max);
const skip = Math.min(5, duration / 10);

const decoded = new Map(); // by <audio> element, the most recently used last
let context = null; // made on the first press, as browsers require
let voices = []; // the pieces that sound or are about to, each with the context's time at 0:00
let run = 0; // counts changes, so that a decoding that one has overtaken is dropped
let playing = false;
let chosen = 0;
let resting = 0; // the position while nothing sounds
let turn = -1; // the last that has begun, or that was asked for among several that begin at once
let frame = 0;

function voice() {
  return voices.findLast(({ when }) => when <= context.currentTime) ?? voices[0];
}

function position() {
  if (!voices.length) return resting;
  const { zero, when, piece } = voice();
  return Math.min(piece.stop, Math.max(resting, Math.max(when, context.currentTime) - zero));
}

function decode(piece) {
  const audio = lanes[chosen].querySelectorAll("audio")[pieces.indexOf(piece)];
  let buffer = decoded.get(audio);
  if (!buffer) {
    const text = atob(audio.getAttribute("src").split(",")[1]);
    const bytes = new Uint8Array(text.length);
    for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
    buffer = context.decodeAudioData(bytes.buffer);
  }
  decoded.delete(audio);
  decoded.set(audio, buffer);
  if (decoded.size > KEPT) decoded.delete(decoded.keys().next().value);
  return buffer;
}

// Between two samples a browser would interpolate, which dulls the sound.
function onSample(time) {
  return Math.round(time * context.sampleRate) / context.sampleRate;
}

function soon() {
  return onSample(context.currentTime + (context.baseLatency ?? 0) + LEAD);
}

function fadeOut({ source, level }, when) {
  level.gain.cancelScheduledValues(when);
  level.gain.setTargetAtTime(0, when, FADE);
  source.stop(when + 10 * FADE);
}

function silence(when = context && soon()) {
  voices.forEach((each) => fadeOut(each, when));
  voices = [];
}

function schedule(piece, buffer, zero, when) {
  const source = new AudioBufferSourceNode(context, { buffer });
  const level = new GainNode(context, { gain: 0 });
  source.connect(level).connect(context.destination);
  level.gain.setTargetAtTime(1, when, FADE);
  source.start(when, Math.max(0, onSample(when - zero - piece.first)));
  const ended = new Promise((resolve) => source.addEventListener("ended", resolve));
  ended.then(() => level.disconnect());
  voices.push({ piece, source, level, zero, when, ended });
  return voices.at(-1);
}

// Sound the chosen lane from the position on. What sounds already goes on until it is decoded.
async function stream(mine) {
  const due = () => pieces.find(({ stop }) => position() < stop) ?? pieces.at(-1);
  await context.resume();
  let piece, buffer;
  while (piece !== due()) {
    piece = due();
    buffer = await decode(piece);
    if (mine !== run) return;
  }
  const when = soon();
  const zero = voices.length ? voice().zero : when - Math.max(resting, piece.start);
  resting = position();
  silence(when);
  let current = schedule(piece, buffer, zero, when);
  follow();
  for (const next of pieces.slice(pieces.indexOf(piece) + 1)) {
    buffer = await decode(next);
    if (mine !== run) return;
    const join = current.zero + current.piece.stop, at = Math.max(onSample(join), soon());
    fadeOut(current, at);
    const following = schedule(next, buffer, join - next.start, at);
    await current.ended;
    if (mine !== run) return;
    voices = [(current = following)];
  }
  await current.ended;
  if (mine === run) pause(pieces[0].start);
}

function restart() {
  run++;
  if (!playing) return;
  stream(run).catch(() => {
    element("trouble").hidden = false;
    pause();
  });
}

function play() {
  // Without this, an iPhone whose ringer is off stays mute.
  if (navigator.audioSession) navigator.audioSession.type = "playback";
  context ??= new AudioContext();
  playing = true;
  button.textContent = "Pause";
  const piece = pieces.find(({ stop }) => resting < stop);
  seek(piece ? Math.max(resting, piece.start) : pieces[0].start);
}

function pause(at = position()) {
  playing = false;
  button.textContent = "Play";
  seek(at);
}

function toggle() {
  if (playing) pause();
  else play();
}

function seek(to) {
  silence();
  resting = Math.min(duration, Math.max(0, to));
  // To play on from elsewhere would pass that off as the moment that was asked for.
  if (playing && !held(resting)) return pause(resting);
  restart();
  draw();
}

function held(at) {
  return pieces.some(({ start, stop }) => start <= at && at <= stop);
}

function choose(index) {
  if (!lanes[index]) return;
  chosen = index;
  choices[index].checked = true;
  if (choices.includes(document.activeElement)) choices[index].focus({ preventScroll: true });
  lanes.forEach((lane, other) => lane.classList.toggle("chosen", other === index));
  restart();
}

function show(index) {
  if (!lanes[index]) return;
  choose(index);
  const cover = controls.offsetHeight || controls.firstElementChild.offsetHeight;
  lanes[index].style.scrollMarginTop = `${cover + 4}px`;
  lanes[index].scrollIntoView({ block: "nearest" });
}

function goToTurn(index) {
  if (!turns[index]) return;
  turn = index;
  seek(turns[index].start);
  show(turns[index].lane);
}

function nearestTurn(lane, at) {
  const distance = (one) => (one.lane === lane ? Math.max(one.start - at, at - one.end) : Infinity);
  return turns.reduce((best, one, index) => (distance(one) < distance(turns[best]) ? index : best), 0);
}

// The first press goes to a turn that begins at the playhead, if another lane is chosen.
function nextTurn() {
  const here = turns[turn];
  goToTurn(here?.start === position() && here.lane !== chosen ? turn : turn + 1);
}

function time(at) {
  const tenths = Math.floor(10 * at + 1e-6);
  const minutes = Math.floor(tenths / 600);
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function draw() {
  const at = position();
  slider.value = at;
  clock.textContent = time(at);
  slider.setAttribute("aria-valuetext", clock.textContent);
  playheads.forEach(({ style }) => (style.left = `${(100 * at) / duration}%`));
  element("absent").hidden = held(at);
  const begun = turns.findLastIndex(({ start }) => start <= at);
  if (turns[begun]?.start !== turns[turn]?.start) turn = begun;
  // While it plays, the list must not move under someone who is choosing from it.
  if (!voices.length || document.activeElement !== list) list.selectedIndex = turn + 1;
}

function follow() {
  cancelAnimationFrame(frame);
  draw();
  if (voices.length) frame = requestAnimationFrame(follow);
}

function fitControls() {
  controls.classList.remove("tall");
  controls.classList.toggle("tall", controls.offsetHeight > 0.4 * innerHeight);
}

function action({ key, target }) {
  if (key === " " && !target.matches("button")) return toggle;
  if (/^\d$/.test(key)) return () => show(Number(key));
  if (key.toLowerCase() === "p") return () => goToTurn(turn - 1);
  if (key.toLowerCase() === "n") return nextTurn;
  if (key === "ArrowLeft") return () => seek(position() - skip);
  if (key === "ArrowRight") return () => seek(position() + skip);
  if (target === list || (!controls.contains(target) && !playing)) return null; // these scroll
  if (key === "ArrowUp") return () => show((chosen + lanes.length - 1) % lanes.length);
  if (key === "ArrowDown") return () => show((chosen + 1) % lanes.length);
  return null;
}

document.addEventListener("keydown", (event) => {
  const act = !(event.ctrlKey || event.metaKey || event.altKey) && action(event);
  if (!act) return;
  event.preventDefault();
  act();
});
addEventListener("resize", fitControls);
button.addEventListener("click", toggle);
slider.addEventListener("input", () => seek(Number(slider.value)));
element("previous").addEventListener("click", () => goToTurn(turn - 1));
element("next").addEventListener("click", nextTurn);
list.addEventListener("change", () => goToTurn(list.selectedIndex - 1));
choices.forEach((choice, index) => choice.addEventListener("click", () => show(index)));
document.querySelectorAll("[data-lane]").forEach((part) => {
  part.addEventListener("click", ({ target, clientX }) => {
    const lane = Number(part.dataset.lane);
    const box = target.closest(".pictures")?.getBoundingClientRect();
    const at = box && (duration * (clientX - box.left)) / box.width;
    if (target.closest(".turns")) return goToTurn(nearestTurn(lane, at));
    if (box) seek(at);
    show(lane);
  });
});
for (const { start, end, lane } of turns) {
  list.add(new Option(`${time(start)} ${choices[lane].value}, ${(end - start).toFixed(1)} s`));
}
// The browser's own players are for readers that run no scripts.
document.querySelectorAll(".recordings").forEach((part) => (part.hidden = true));
controls.hidden = element("help").hidden = false;
fitControls();
choose(0);
draw();
