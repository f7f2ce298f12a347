// Lets each button beside a command copy that command.
for (const button of document.querySelectorAll('.command button')) {
  button.addEventListener('click', () => {
    getSelection().selectAllChildren(button.previousElementSibling);
    // Unlike navigator.clipboard, this also works in the frame of a notebook.
    button.textContent = document.execCommand('copy') ? 'Copied' : 'Press Ctrl+C';
  });
}
