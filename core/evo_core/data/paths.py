from evo_core.data.settings import user_path as user_path  # ALIAS
