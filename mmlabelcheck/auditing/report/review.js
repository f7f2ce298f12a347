// Filters the suspects, remembers the reviewer's ticks, and saves them as CSV.
const cards = [...document.querySelectorAll('.suspect')];
const byId = (id) => document.getElementById(id);
const storageKey = 'mmlabelcheck-' + document.body.dataset.audit;

function setVerdict(card, verdict) {
  card.dataset.verdict = verdict;
  for (const box of card.querySelectorAll('input')) box.checked = box.value === verdict;
}

function applyFilters() {
  const allows = (id, ...values) => !byId(id).value || values.includes(byId(id).value);
  for (const card of cards) {
    const { kind, split, given, suggested, likely } = card.dataset;
    const fits = allows('kind', kind) && allows('split', split) && allows('class', given, suggested);
    card.hidden = !(fits && (likely || byId('weaker').checked));
  }
  const shown = cards.filter((card) => !card.hidden).length;
  const ticked = cards.filter((card) => card.dataset.verdict).length;
  byId('count').textContent = shown + ' shown, ' + ticked + ' ticked';
}

// A browser may refuse storage to a local file. The ticks then last until the page is closed.
function useStorage(action) {
  try {
    return action(localStorage);
  } catch {
    return null;
  }
}

function saveTicks() {
  const rows = cards.map((card) => card.dataset.row + card.dataset.verdict);
  const text = '\ufeff' + [document.body.dataset.header, ...rows, ''].join('\r\n');
  const link = document.createElement('a');
  link.href = URL.createObjectURL(new Blob([text], { type: 'text/csv' }));
  link.download = 'reviewed.csv';
  link.click();
}

const stored = useStorage((storage) => JSON.parse(storage.getItem(storageKey))) || [];
cards.forEach((card, index) => {
  setVerdict(card, stored[index] || '');
  card.addEventListener('change', ({ target }) => {
    setVerdict(card, target.checked ? target.value : '');
    const verdicts = cards.map((one) => one.dataset.verdict);
    useStorage((storage) => storage.setItem(storageKey, JSON.stringify(verdicts)));
    applyFilters();
  });
});
for (const id of ['class', 'kind', 'split', 'weaker']) byId(id).addEventListener('change', applyFilters);
byId('save').addEventListener('click', saveTicks);
applyFilters();
