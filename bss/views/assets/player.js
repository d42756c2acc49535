// One playhead for all lanes. Web Audio switches at the very sample, where <audio> would stumble.
"use strict";

const FADE = 0.008; // seconds; a switch without one clicks
const [player, controls, button, slider, clock] =
  ["player", "controls", "play", "position", "clock"].map((id) => document.getElementById(id));
const lanes = [...document.querySelectorAll(".lane")];
const choices = [...document.getElementsByName("lane")];
const { starts, each } = JSON.parse(player.dataset.timeline);
const duration = Number(slider.max);
const skip = Math.min(5, duration / 10);

let context = null; // made on the first press, as browsers require
let buffers = null;
let voice = null; // what is sounding, and the context's time at position 0
let playing = false;
let chosen = 0;
let resting = 0; // the position while nothing sounds

function position() {
  return voice ? Math.min(duration, Math.max(resting, context.currentTime - voice.zero)) : resting;
}

function decode(lane) {
  const text = atob(lane.querySelector("audio").getAttribute("src").split(",")[1]);
  const bytes = new Uint8Array(text.length);
  for (let index = 0; index < text.length; index++) bytes[index] = text.charCodeAt(index);
  return context.decodeAudioData(bytes.buffer);
}

function silence() {
  if (!voice) return;
  voice.source.onended = null;
  voice.level.gain.setTargetAtTime(0, context.currentTime, FADE);
  voice.source.stop(context.currentTime + 10 * FADE);
  voice = null;
}

function sound(zero = context.currentTime - resting) {
  silence();
  const source = new AudioBufferSourceNode(context, { buffer: buffers[chosen] });
  const level = new GainNode(context, { gain: 0 });
  const now = context.currentTime;
  source.connect(level).connect(context.destination);
  level.gain.setTargetAtTime(1, now, FADE);
  source.onended = () => pause(0);
  source.start(now, Math.max(0, now - zero));
  voice = { source, level, zero };
}

async function play() {
  playing = true;
  button.textContent = "Pause";
  if (resting >= duration) resting = 0;
  try {
    // Without this, an iPhone whose ringer is off stays mute.
    if (navigator.audioSession) navigator.audioSession.type = "playback";
    context ??= new AudioContext();
    await context.resume();
    buffers ??= await Promise.all(lanes.map(decode));
  } catch {
    document.getElementById("trouble").hidden = false;
    pause();
  }
  if (playing && !voice) {
    sound();
    follow();
  }
}

function pause(at = position()) {
  silence();
  playing = false;
  resting = at;
  button.textContent = "Play";
  draw();
}

function toggle() {
  if (playing) pause();
  else play();
}

function seek(to) {
  resting = Math.min(duration, Math.max(0, to));
  if (voice) sound();
  draw();
}

function choose(index) {
  if (!lanes[index]) return;
  chosen = index;
  choices[index].checked = true;
  if (choices.includes(document.activeElement)) choices[index].focus({ preventScroll: true });
  const label = choices[index].parentElement, row = label.parentElement;
  row.scrollLeft = label.offsetLeft - (row.clientWidth - label.clientWidth) / 2;
  lanes.forEach((lane, other) => lane.classList.toggle("chosen", other === index));
  if (voice) sound(voice.zero);
}

function recordingTime(at) {
  const excerpt = Math.min(starts.length - 1, Math.floor(at / each));
  const tenths = Math.floor(10 * (starts[excerpt] + at - excerpt * each));
  const minutes = Math.floor(tenths / 600);
  const rest = ((tenths % 600) / 10).toFixed(1).padStart(4, "0");
  if (minutes < 60) return `${minutes}:${rest}`;
  return `${Math.floor(minutes / 60)}:${String(minutes % 60).padStart(2, "0")}:${rest}`;
}

function draw() {
  const at = position();
  slider.value = at;
  clock.textContent = recordingTime(at);
  slider.setAttribute("aria-valuetext", clock.textContent);
  player.style.setProperty("--played", `${(100 * at) / duration}%`);
}

function follow() {
  draw();
  if (voice) requestAnimationFrame(follow);
}

function action({ key, target }) {
  if (key === " " && target !== button) return toggle;
  if (/^\d$/.test(key)) return () => choose(Number(key));
  if (target.closest(".scores")) return null;
  if (key === "ArrowLeft") return () => seek(position() - skip);
  if (key === "ArrowRight") return () => seek(position() + skip);
  if (!controls.contains(target) && !playing) return null; // these scroll the page
  if (key === "ArrowUp") return () => choose((chosen + lanes.length - 1) % lanes.length);
  if (key === "ArrowDown") return () => choose((chosen + 1) % lanes.length);
  return null;
}

document.addEventListener("keydown", (event) => {
  const act = !(event.ctrlKey || event.metaKey || event.altKey) && action(event);
  if (!act) return;
  event.preventDefault();
  act();
});
button.addEventListener("click", toggle);
slider.addEventListener("input", () => seek(Number(slider.value)));
lanes.forEach((lane, index) => {
  choices[index].addEventListener("change", () => choose(index));
  lane.querySelector("audio").hidden = true; // it is for readers that run no scripts
  lane.addEventListener("click", (event) => {
    const box = event.target.closest(".pictures")?.getBoundingClientRect();
    if (index !== chosen) choose(index);
    else if (box) seek((duration * (event.clientX - box.left)) / box.width);
  });
});
controls.hidden = document.getElementById("help").hidden = false;
choose(0);
draw();
