// Makes elements. A string always becomes a text node, so no data is ever markup.

const byId = (id) => document.getElementById(id);

/** Make an element such as "p.note". Children that are empty or false are left out. */
function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children.flat().filter(Boolean));
  return made;
}

/** Put children in the place of all that an element has. */
function fill(parent, ...children) {
  parent.replaceChildren(...children.flat().filter(Boolean));
}

function button(name, text, onclick, properties = {}) {
  return element(name, { onclick, ...properties }, text);
}

const number = (value) => value.toLocaleString("en");
const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

let messageTimer;

/** Say for a moment what has happened. */
function announce(text) {
  byId("message").textContent = text;
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => fill(byId("message")), 2000 + 40 * text.length);
}

/** A long run of items, of which only those near the window are drawn. */
class LazyItems {
  constructor(parent, items, { perGroup, itemHeight, draw }) {
    this.items = items;
    this.perGroup = perGroup;
    this.draw = draw;
    this.groups = [];
    this.observer = new IntersectionObserver((entries) => this.drawNear(entries), {
      root: byId("scroller"),
      rootMargin: "150%",
    });
    for (let first = 0; first < items.length; first += perGroup) {
      const group = element("div", { role: "presentation", first });
      group.style.height = `calc(${Math.min(perGroup, items.length - first)} * ${itemHeight})`;
      this.groups.push(group);
      this.observer.observe(group);
      parent.append(group);
    }
  }

  drawNear(entries) {
    for (const entry of entries.filter((each) => each.isIntersecting)) {
      this.elementAt(entry.target.first);
    }
  }

  /** Return an item's element, which is drawn now if it was not. */
  elementAt(position) {
    const group = this.groups[Math.floor(position / this.perGroup)];
    if (!group.firstChild) {
      const own = this.items.slice(group.first, group.first + this.perGroup);
      fill(
        group,
        own.map((item, offset) => this.draw(item, group.first + offset)),
      );
      group.style.height = "";
      this.observer.unobserve(group);
    }
    return group.children[position - group.first];
  }

  drawFirst(wanted) {
    for (let position = 0; position < Math.min(wanted, this.items.length); position += this.perGroup) {
      this.elementAt(position);
    }
  }
}
