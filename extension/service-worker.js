// The service worker's entry point: the toolbar button and its menu, and the routing of messages to guarded tabs.

import { setBadge } from "./badge.js";
import { GuardedTab } from "./tab.js";
import { attachCapturePort } from "./tab-capture.js";

const MENU_TITLES = { start: "Verify now", skip: "Skip this action", decline: "They declined", details: "Name the meeting and its people…" };

const tabs = new Map();
const isExtensionPage = (sender) => sender.origin === location.origin;

chrome.runtime.onInstalled.addListener(async ({ reason }) => {
  await chrome.contextMenus.removeAll();
  for (const [id, title] of Object.entries(MENU_TITLES)) chrome.contextMenus.create({ id, title, contexts: ["action"] });
  if (reason === "install") chrome.runtime.openOptionsPage();
});

function handleCommand(command, { id: tabId }) {
  if (!tabs.has(tabId)) return setBadge(tabId, "?", "Click to guard this meeting first.");
  if (command === "details") return chrome.windows.create({ url: `details.html?${tabId}`, type: "popup", width: 440, height: 640 });
  return tabs.get(tabId).verification.handleCommand(command);
}

chrome.contextMenus.onClicked.addListener(({ menuItemId }, tab) => handleCommand(menuItemId, tab));
chrome.commands.onCommand.addListener(handleCommand);

chrome.action.onClicked.addListener(async ({ id: tabId }) => {
  if (tabs.has(tabId)) return tabs.get(tabId).handleClick();
  const { pairing } = await chrome.storage.local.get("pairing");
  if (!pairing) return chrome.runtime.openOptionsPage();
  const func = async () => (await import(chrome.runtime.getURL("page.js"))).start();
  const [injection] = await chrome.scripting.executeScript({ target: { tabId }, func }).catch(() => []);
  if (!injection?.result) setBadge(tabId, "off", "The browser doesn’t let callguard guard this page.");
});

chrome.runtime.onConnect.addListener((port) => {
  if (port.name === "page") {
    const tab = new GuardedTab(port);
    tabs.set(tab.id, tab);
    port.onDisconnect.addListener(() => {
      tab.close();
      if (tabs.get(tab.id) === tab) tabs.delete(tab.id);
    });
    return;
  }
  if (port.name === "capture" && isExtensionPage(port.sender)) return attachCapturePort(port);
  // The overlay is in the guarded tab. The details page names its port after that tab's id.
  const tab = tabs.get(port.name === "overlay" ? port.sender.tab.id : Number(port.name));
  if (tab && isExtensionPage(port.sender)) tab.attachView(port);
  else port.disconnect();
});

chrome.runtime.onMessage.addListener((message, sender, respond) => {
  // A content script may only publish a video of its own tab.
  const { tabId, type, ...fields } = isExtensionPage(sender) ? message : { ...message, tabId: sender.tab.id, type: "publish" };
  const reply = tabs.get(tabId)?.handleRequest(type, fields) ?? Promise.reject(new Error("This tab is not being guarded."));
  reply.then((result) => respond(result ?? {}), (error) => respond({ error: error.message }));
  return true;
});

chrome.storage.local.onChanged.addListener(() => tabs.forEach((tab) => tab.join()));
