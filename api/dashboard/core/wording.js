// The API's refusals, which are written for programmers, in words that say what to do on a page.

const number = (digits) => Number(digits).toLocaleString("en", { maximumFractionDigits: 20 });
const plain = (choices) => choices.replaceAll("'", "");

const KEY_RULE = "Start with a small letter, and use only a-z, digits and _, up to 63 in all.";
const KIND_RULE = "Use a kind such as face or pii.spoken: small letters, digits, _ and dots.";

/** Each is a pattern of an issue's message, and the words for it or a function of its groups. */
const ISSUES = [
  [/^Field required|^String should have at least 1 /, "Fill this in."],
  [/^Unknown field\.$/, "There is no such field. Remove it, or check its spelling."],
  [/greater than or equal to (.+)\.$/, (least) => `Enter ${number(least)} or more.`],
  [/less than or equal to (.+)\.$/, (most) => `Enter ${number(most)} or less.`],
  [/^Input should be greater than (.+)\.$/, (least) => `Enter more than ${number(least)}.`],
  [/^Input should be less than (.+)\.$/, (most) => `Enter less than ${number(most)}.`],
  [/should have at most (\d+) char/, (most) => `Shorten this to ${number(most)} characters.`],
  [/should have at least (\d+) item/, (least) => `Give at least ${number(least)}.`],
  [/should have at most (\d+) item/, (most) => `Give at most ${number(most)}.`],
  [/^Input should be a valid integer|^Unable to parse .* integer/, "Enter a whole number."],
  [/^Input should be a (valid|finite) number/, "Enter a number."],
  [/^Input should be a valid boolean/, "Enter true or false."],
  [/^Input should be a (valid )?string\.$/, "Enter text. In JSON, put it in double quotes."],
  [/^Input should be an object/, 'Write an object, as in {"name": "value"}.'],
  [/^Input should be (an array|a valid list)\.$/, 'Write a list, as in ["a", "b"].'],
  [/^Input should be ('.+)\.$/, (choices) => `Choose ${plain(choices)}.`],
  [/^Input should be (.+)\.$/, (wanted) => `Enter ${wanted}.`],
  [/match pattern '\^\[0-9a-fA-F\]/, "Give a whole id, of 36 characters with its dashes."],
  [/match pattern '\^\[a-z\]\{2,3\}/, "Enter a language's code in small letters, such as en."],
  [/match pattern '\^\[a-z\]\[a-z0-9_\.\]/, KIND_RULE],
  [/match(es)? (pattern )?'?\^\[a-z\]\[a-z0-9_\]/, KEY_RULE],
  [/match pattern/, "Check the spelling: this is not in the form that the field takes."],
  [/^The span ends before it begins/, "Choose an end that is after the start."],
  [/^A time is ISO 8601/, "Enter a whole date and time."],
  [/^Only a key of the scope 'ingest'/, "Leave this empty, or choose the scope Ingest."],
  [/^No endpoint has this id|^The endpoint is archived/, "Choose an endpoint that is active."],
  [/^overlap_ms may be at most half/, "Make the overlap at most half of the window."],
  [/^snap_ms may be at most half/, "Make “Snap” at most half of “Every”."],
];

const GONE = "It may have been removed, or the link may be cut short.";

const REFUSALS = {
  batch_not_found: `There is no such batch. ${GONE}`,
  clip_not_found: `There is no such clip. ${GONE}`,
  stream_not_found: `There is no such stream. ${GONE}`,
  file_not_found: `There is no such file. ${GONE}`,
  pipeline_not_found: `There is no such pipeline. ${GONE}`,
  review_not_found: `There is no such review. ${GONE}`,
  run_not_found: `There is no such run. ${GONE}`,
  webhook_not_found: `There is no such webhook. ${GONE}`,
  pipeline_version_not_found: "The pipeline has no such version. Choose one on its page.",
  pipeline_archived: "This pipeline was archived. Choose another, or make a new one.",
  pipeline_name_taken: "A pipeline has this name already. Choose another name, or edit that one.",
  file_failed: "The file failed, and its page says why. Upload it again.",
  idempotency_conflict:
    "Your first try did start, with the settings that it had. Look for it in the list.",
  upload_gone: "The upload was ended or deleted on the server. Drop the file again to start anew.",
  too_many_uploads: "Too many uploads are open. Let some finish, or delete those that were cut.",
  rate_limited: "The server is taking too many requests. Try again in a moment.",
  internal_error: "The server failed. Try again, and if it goes on, look for the cause in its log.",
};

export function rewordIssue(issue) {
  for (const [pattern, wording] of ISSUES) {
    const found = issue.message.match(pattern);
    if (found) {
      return { ...issue, message: typeof wording === "string" ? wording : wording(found[1]) };
    }
  }
  return issue;
}

/** The words for a whole refusal, whose `issues` are reworded already. */
export function rewordRefusal(status, { error, message, issues }) {
  if (issues.length) {
    const [{ path, message: first }] = issues;
    return path ? `${path}: ${first}` : first;
  }
  if (status === 401 && !message?.includes("revoked")) return "Sign in again to go on.";
  return REFUSALS[error] ?? message ?? `The server answered ${status}. Try again.`;
}
