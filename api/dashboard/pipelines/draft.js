// Changes to a definition that may not be valid yet. Pure.

export const isObject = (value) => typeof value === "object" && value && !Array.isArray(value);

export const needsOf = (step) => (Array.isArray(step.needs) ? step.needs : []);

/** The definition, if a form can show it. */
export function formable(definition) {
  const steps = definition?.steps;
  return isObject(steps) && Object.values(steps).every(isObject) ? definition : null;
}

export const valueAt = (object, path) =>
  path.split(".").reduce((inner, name) => inner?.[name], object);

/** Undefined removes the field, and with it an object that has nothing else. */
export function withValue(object, path, value) {
  const [name, ...rest] = path.split(".");
  const changed = { ...(isObject(object) && object) };
  changed[name] = rest.length ? withValue(changed[name], rest.join("."), value) : value;
  if (changed[name] === undefined) delete changed[name];
  return Object.keys(changed).length ? changed : undefined;
}

/** What needs the step follows it. With no new key, it is removed. */
export function withKey(steps, key, newKey) {
  const followed = (each) => (each !== key ? [each] : newKey === undefined ? [] : [newKey]);
  const mended = (step) =>
    step.needs ? { ...step, needs: needsOf(step).flatMap(followed) } : step;
  const entries = Object.entries(steps);
  return Object.fromEntries(
    entries.flatMap(([old, step]) => followed(old).map((k) => [k, mended(step)])),
  );
}

export function freeKey(steps, wanted) {
  let key = wanted;
  for (let number = 2; Object.hasOwn(steps, key); number++) key = `${wanted}_${number}`;
  return key;
}

/** Without the namespaces that only repeat a key, so that they follow when it is changed. */
export function loosened({ steps }) {
  const loose = ([key, step]) => [
    key,
    step.namespace === key ? withValue(step, "namespace") : step,
  ];
  return { steps: Object.fromEntries(Object.entries(steps).map(loose)) };
}

/** By type of step, from the JSON Schema of definitions: its options, and what else it takes. */
export function stepTypesIn({ $defs }) {
  const resolved = (schema) => (schema.$ref ? $defs[schema.$ref.split("/").at(-1)] : schema);
  const plain = (schema) => ({ ...schema, ...resolved(schema.anyOf?.[0] ?? schema) });
  const types = $defs.Step.oneOf.map(resolved).map(({ properties }) => {
    const options = Object.entries(resolved(properties.with).properties ?? {});
    const traits = {
      options: options.map(([name, schema]) => [name, plain(schema)]),
      allowsWindows: "notify" in properties,
      takesPredicate: "when" in properties,
      mayBeOrdered: "ordered" in properties,
    };
    return [properties.type.const, traits];
  });
  return new Map(types);
}

/** The path of the first name that an object repeats, in valid JSON. A parser keeps only the last. */
export function repeatedName(text) {
  const open = [];
  for (const [token, quoted, colon] of text.matchAll(/("(?:[^"\\]|\\.)*")(\s*:)?|[{}]/g)) {
    if (token === "{") open.push({ names: new Set() });
    else if (token === "}") open.pop();
    else if (colon) {
      const object = open.at(-1);
      object.last = JSON.parse(quoted);
      if (object.names.has(object.last)) return open.map(({ last }) => last).join(".");
      object.names.add(object.last);
    }
  }
  return null;
}

/** The keys of the steps that one definition adds to another, lacks or changes. */
export function differingSteps({ steps: ours }, { steps: theirs }) {
  const differs = (key) => JSON.stringify(ours[key]) !== JSON.stringify(theirs[key]);
  return Object.keys({ ...ours, ...theirs }).filter(differs);
}
