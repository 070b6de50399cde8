// A minimal meeting client. Each guest's video crosses a real WebRTC connection before it is shown.

const images = {};
for (const name of ["real", "fake"]) {
  images[name] = Object.assign(new Image(), { src: `${name}.png` });
  await images[name].decode();
}
window.guestImages = {};

function createCanvas(name, imageName) {
  guestImages[name] = imageName;
  const canvas = Object.assign(document.createElement("canvas"), { id: name, width: 400, height: 300 });
  let frame = 0;
  // A guest whose image is null sends no frames.
  setInterval(() => guestImages[name] && canvas.getContext("2d").drawImage(images[guestImages[name]], -(frame++ % 2), 0), 125);
  return canvas;
}

const createCamera = (name, imageName) => createCanvas(name, imageName).captureStream();

function appendVideo(parent, properties) {
  const video = Object.assign(document.createElement("video"), { autoplay: true, muted: true, ...properties });
  document.querySelector(parent).append(video);
}

window.addGuest = async (id, imageName) => {
  const [sender, receiver] = [new RTCPeerConnection(), new RTCPeerConnection()];
  sender.onicecandidate = ({ candidate }) => receiver.addIceCandidate(candidate);
  receiver.onicecandidate = ({ candidate }) => sender.addIceCandidate(candidate);
  receiver.ontrack = ({ track }) => appendVideo("main", { id, srcObject: new MediaStream([track]) });
  const [track] = createCamera(id, imageName).getTracks();
  track.contentHint = "detail";
  sender.addTrack(track);
  await sender.setLocalDescription();
  await receiver.setRemoteDescription(sender.localDescription);
  await receiver.setLocalDescription();
  await sender.setRemoteDescription(receiver.localDescription);
  (window.peerConnections ??= []).push(sender, receiver);
};

/** Add a guest who is drawn on a canvas, with no video element. */
window.addCanvasGuest = (id, imageName) => document.querySelector("main").append(createCanvas(id, imageName));

/** Add a guest without a peer connection, which Local Network Access would block. */
window.addLocalGuest = (id, imageName) => appendVideo("main", { id, srcObject: createCamera(id, imageName) });

/** Show the user's raw camera track, and a mirrored canvas track like that of a background effect. */
window.showOwnPreviews = async () => {
  appendVideo("footer", { srcObject: await navigator.mediaDevices.getUserMedia({ video: { width: 160, frameRate: 2 } }) });
  appendVideo("footer", { srcObject: createCamera("own", "fake"), className: "mirrored" });
};
