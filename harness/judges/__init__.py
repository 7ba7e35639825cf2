"""Who rates a reply: rewards, rubrics and the local judge."""
