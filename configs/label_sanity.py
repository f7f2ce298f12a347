# List this file in `_base_` to switch LabelSanityHook on. A child passes options to the hook as
# in `label_sanity = dict(time_budget=30)`.
#
# MMEngine refuses two bases that share a key, so this file cannot use default_hooks, custom_hooks
# or custom_imports. The import makes the runner read the key below instead.
__import__('mmlabelcheck.plugin.fragment')

label_sanity = dict()
