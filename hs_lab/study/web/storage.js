// A key-value store on localStorage, which all tabs of the origin share. Every read goes to
// localStorage, so that no tab acts on a stale copy.

const PREFIX = "heider-simmel/";

/** This tab's values, which are the only copy if the browser denies storage or it is full. */
const memoryValues = new Map();
/** Keys whose last write failed, so that localStorage has an older value or none. */
const failedWriteKeys = new Set();

function readLocalStorage(key) {
  try {
    return JSON.parse(localStorage.getItem(PREFIX + key));
  } catch {
    return null;
  }
}

/**
 * Reads a value from localStorage or, if it is not there, from this tab's memory.
 * @param {string} key
 * @returns {*} Null if `key` has no value.
 */
export const readValue = (key) =>
  (failedWriteKeys.has(key) ? null : readLocalStorage(key)) ?? memoryValues.get(key) ?? null;

/**
 * Writes a value to this tab's memory and, if possible, to localStorage.
 * @param {string} key
 * @param {*} value A JSON value. Null removes the key.
 */
export function writeValue(key, value) {
  memoryValues.set(key, value);
  try {
    if (value === null) localStorage.removeItem(PREFIX + key);
    else localStorage.setItem(PREFIX + key, JSON.stringify(value));
    failedWriteKeys.delete(key);
  } catch {
    failedWriteKeys.add(key);
  }
}

/**
 * Reads the earliest value that any tab passed to `writeOnce`. localStorage has no lock, so two
 * tabs can both find a key empty. The value with the earlier `time` then takes precedence.
 * @param {string} key
 * @returns {?Object} Null if `key` has no value.
 */
export function readEarliest(key) {
  const storedValue = readLocalStorage(key);
  const memoryValue = memoryValues.get(key);
  if (!memoryValue || (storedValue && storedValue.time <= memoryValue.time)) return storedValue;
  writeValue(key, memoryValue);
  return memoryValue;
}

/**
 * Writes a value with the timestamp `time`, unless the key already has one.
 * @param {string} key
 * @param {Object} value
 * @returns {boolean} Whether `value` was written.
 */
export function writeOnce(key, value) {
  if (readEarliest(key)) return false;
  writeValue(key, { ...value, time: new Date().toISOString() });
  return true;
}
